"""Data that is read where it lies, under folders that the administrator allows."""
