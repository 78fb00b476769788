"""The archive in PostgreSQL: its tables, bulk loading, entries and datasets."""
