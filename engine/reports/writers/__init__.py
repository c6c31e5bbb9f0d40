"""One module for each kind of file that LoadTree writes."""
