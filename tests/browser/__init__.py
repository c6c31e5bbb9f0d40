"""A package, so that its fixtures end before tests of Django begin."""
