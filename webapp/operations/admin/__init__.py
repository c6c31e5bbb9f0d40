"""Importing these modules registers their pages."""

from webapp.operations.admin import people, shares, site  # noqa: F401
