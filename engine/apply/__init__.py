"""Send new rows down a fitted tree: their segments, and a year of load for new customers."""
