"""Seeded, drawn biopsies with exact truth. They prove plumbing, never accuracy."""
