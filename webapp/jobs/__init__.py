"""Background jobs. A job's state is in its database row, and a message carries only its id."""
