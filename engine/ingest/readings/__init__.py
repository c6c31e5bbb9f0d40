"""Turn meter readings into curves, in three passes: read, survey and build."""
