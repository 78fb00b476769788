"""Export tables, scored structures and figures for other programs."""
