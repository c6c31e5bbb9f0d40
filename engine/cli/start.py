"""What a command's own process does without, so that it starts sooner."""

import atexit
import gc
import os
import sys

# LoadTree needs neither. Where they are installed, Arrow and Numba load them to look for features.
UNUSED_LIBRARIES = ("pandas", "scipy")


class Absent:
    """An import finder for which the unused libraries are not installed."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in UNUSED_LIBRARIES:
            raise ModuleNotFoundError(f"The command does not load {name}.", name=name)


def start_lightly() -> None:
    # A program that calls the command in its own process has loaded its own libraries by now.
    if "numpy" in sys.modules:
        return
    sys.meta_path.insert(0, Absent())
    # Each core has a thread of ours. NumPy's own would only spin beside them, waiting for work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collections that walk through the libraries as they load, and at the exit, free nothing.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
