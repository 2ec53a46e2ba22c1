"""Opening slides, reading them at a scale, and finding what can be scored."""
