"""Read and write structure files: parsing, input repair, header metadata and serialization."""
