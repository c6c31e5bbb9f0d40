"""How many cores this process may keep busy."""

import os
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path


def available_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


@cache
def cpu_quotas(root: Path = Path("/")) -> tuple[int, ...]:
    """The limits in cores of this process's control group and of those above it.

    A container sees all of its host's cores, however little of their time it is allowed.
    """
    listing, quotas = root / "proc/self/cgroup", []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            # A group without a limit has no such file, or the quota `max` or -1.
            with suppress(OSError, ValueError):
                text = " ".join((root / mount / folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(ceil(quota / period))
    return tuple(quotas)
