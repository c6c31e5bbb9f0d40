"""Files that leave the application, their log, and tree files that come back."""
