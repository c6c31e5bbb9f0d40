"""The tabs beside a tree: segments, meters, calendar, drivers, validation and comparisons."""
