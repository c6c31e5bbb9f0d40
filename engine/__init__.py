"""Trees that explain load curves."""
