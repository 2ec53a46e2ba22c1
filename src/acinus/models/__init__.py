"""The model folder, its runners and the shipped models."""
