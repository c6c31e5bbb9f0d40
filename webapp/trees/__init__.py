"""Ask for a tree, fit it and show it."""
