"""Cluster chains by protein, and detect sequence-register shifts between their models."""
