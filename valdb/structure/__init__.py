"""A protein model as arrays, and its analyses: geometry, surface, sequence and lDDT."""
