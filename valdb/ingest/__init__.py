"""Ingestion: input discovery, and the pipeline that stores and scores entries."""
