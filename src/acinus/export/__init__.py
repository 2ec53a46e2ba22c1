"""An Analysis written out for people and other programs."""
