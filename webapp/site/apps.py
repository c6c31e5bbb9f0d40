from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "webapp.site"
    # Existing databases and backups know these tables and migrations by this label.
    label = "operations"
