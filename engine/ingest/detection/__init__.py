"""Find what each table and each of its columns holds."""
