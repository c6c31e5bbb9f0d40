"""Turn columns into attributes, and join tables of attributes to the curves."""
