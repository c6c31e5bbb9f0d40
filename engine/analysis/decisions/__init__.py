"""What is decided with segments: design peaks, bills under a tariff, and the effect of a trial."""
