"""Slide + model -> Analysis."""
