"""Feature values from the backends' sums."""
