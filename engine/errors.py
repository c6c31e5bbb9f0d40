"""The failures that callers are expected to handle."""


class InputError(ValueError):
    """The user's data or settings cannot be used. The message names the cause."""


class BackendError(RuntimeError):
    """The machinery that runs passes failed. The message is safe to show."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that calls it."""
