"""Datasets that take in a folder's new files, and trees that follow their latest version."""
