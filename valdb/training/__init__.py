"""Training of QMEANBrane parameters from directories of structures and models."""
