"""Pixels and overlays. Slides are opened only in child processes, which may crash."""
