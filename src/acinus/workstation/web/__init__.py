"""HTTP: the JSON API, and the pages that are built on the same views and call the same API."""
