"""Preparing and analysing slides, as durable workflows."""
