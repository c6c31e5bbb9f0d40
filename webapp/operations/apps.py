from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "webapp.operations"
    # The label "operations" belongs to `webapp.site`. This app has no tables.
    label = "administration"
