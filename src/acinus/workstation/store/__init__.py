"""The data folder, the database and the audit trail."""
