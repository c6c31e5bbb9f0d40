"""Bin the attributes, and add up each node's rows by bin."""
