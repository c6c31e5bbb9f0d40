"""Read single cells and headers: numbers, times, zones, distributions and words."""
