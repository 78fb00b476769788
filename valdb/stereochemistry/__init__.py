"""Geometry validation by the criteria of MolProbity and wwPDB, with valdb's own contours."""
