"""Entries from wwPDB, a mirror of it or a local copy."""
