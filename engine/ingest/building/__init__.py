"""The second half of an import: choose the attributes, and make the curves."""
