"""Outlines drawn on a slide in ImageScope, ASAP or QuPath."""
