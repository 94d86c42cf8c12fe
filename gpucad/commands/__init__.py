"""The commands as Python functions, one a module, and what they share."""
