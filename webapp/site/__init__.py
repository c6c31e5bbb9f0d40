"""The settings that an administrator chooses for the whole site, and their enforcement."""
