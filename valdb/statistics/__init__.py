"""Statistics over the archive: percentiles among peers, and trends over time."""
