"""Alembic's revisions. Their numbers are the database's format versions."""
