"""What a dataset keeps of its import, so that it can be added to without its files."""
