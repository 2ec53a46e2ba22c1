"""Training: one shared loop, and one file a task. Needs the train extra."""
