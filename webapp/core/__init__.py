"""What every app builds on: owned rows, form widgets and bases for the admin."""
