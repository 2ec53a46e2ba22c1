"""Tile predictions, metrics and their intervals."""
