"""How many cores this process may keep busy, and how much memory it may fill.

A container sees all of its host's cores and memory, however little of them it is allowed.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path


def available_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


def available_memory() -> int:
    """In bytes. On Windows, where no worker runs, it is taken to have no limit."""
    if not hasattr(os, "sysconf"):
        return sys.maxsize
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *memory_limits()])


@cache
def cpu_quotas(root: Path = Path("/")) -> tuple[int, ...]:
    """In cores."""
    limits = _limits(root, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return tuple(ceil(quota / period) for quota, period in limits)


@cache
def memory_limits(root: Path = Path("/")) -> tuple[int, ...]:
    return tuple(size for (size,) in _limits(root, "memory", "memory.max", "memory.limit_in_bytes"))


def _limits(root: Path, controller: str, name: str, *names_in_v1: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and for those above it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        own, names = Path(group.lstrip("/")), names_in_v1 if controllers else (name,)
        for folder in (own, *own.parents):
            # A group without a limit has no such file, or the limit `max` or -1.
            with suppress(OSError, ValueError):
                text = " ".join((mount / folder / each).read_text() for each in names)
                if (numbers := list(map(int, text.split()))) and numbers[0] > 0:
                    yield numbers
