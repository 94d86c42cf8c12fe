"""What `gpucad bench` runs."""
