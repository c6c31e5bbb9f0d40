"""What the administrator sets and watches: limits, privacy, compute, health and backups."""
