"""PostgreSQL itself: the embedded server, connections, roles and backups."""
