"""The report model for stored entries and files, and its text, JSON and HTML renderers."""
