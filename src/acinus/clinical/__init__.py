"""Gleason and case rules: pure functions with no I/O."""
