"""Grading many slides: isolation from crashes, resume and the results table."""
