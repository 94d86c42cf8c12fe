"""Finding cases and reading their scans and masks."""
