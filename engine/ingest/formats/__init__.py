"""Open files of each supported format as tables."""
