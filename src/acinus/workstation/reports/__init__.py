"""A case's report: its content, its signature, and the forms in which it leaves."""
