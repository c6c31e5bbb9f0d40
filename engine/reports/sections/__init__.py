"""What a report says, section by section. `summary.py` puts them in order."""
