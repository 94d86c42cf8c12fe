"""What a radiologist reads from a lesion, measured so that zoom and gain do not matter."""
