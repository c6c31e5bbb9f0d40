"""The web application: Django takes uploads and settings, Celery workers run the engine."""
