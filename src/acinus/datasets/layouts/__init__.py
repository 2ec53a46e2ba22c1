"""One reader for each way in which data comes. Each gives a manifest."""
