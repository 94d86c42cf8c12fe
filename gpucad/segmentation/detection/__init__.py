"""Finding the most lesion-like region of a scan, with no prompt."""
