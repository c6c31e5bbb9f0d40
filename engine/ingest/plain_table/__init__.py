"""Import tables without curves, which class trees take."""
