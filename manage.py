#!/usr/bin/env python
"""Django's administrative commands, on the data folder that `loadtree serve` uses."""

from django.core.management import execute_from_command_line

from webapp.home import prepare_environment

if __name__ == "__main__":
    prepare_environment()
    execute_from_command_line()
