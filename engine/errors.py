"""The failures that callers are expected to handle."""


class InputError(ValueError):
    """The user's data or settings cannot be used. The message names the cause."""


class MissingOption(InputError):
    """An option would settle it. Each interface says how that option is given there."""

    def __init__(self, message: str, option: str) -> None:
        super().__init__(message, option)
        self.message, self.option = message, option
        # Shown by a traceback alone, which is what a caller in Python sees.
        self.add_note(f"See the argument `{option}`.")

    def __str__(self) -> str:
        return self.message


class BackendError(RuntimeError):
    """The machinery that runs passes failed. The message is safe to show."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that calls it."""
