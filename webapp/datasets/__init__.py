"""Uploads, and the datasets that are made from them."""
