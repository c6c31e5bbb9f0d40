"""Sharing with groups, and who may see customer data."""
