"""Figures and documents that show a tree."""
