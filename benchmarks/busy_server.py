"""Sixteen people open uncached tabs of a large dataset at once, while others use the server."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request

from benchmarks._timing import verdict
from benchmarks.browsing import DIRECT, visit
from tests.browser.server import Server
from tests.operations.inside import inside
from tests.processes import wait_for

PEOPLE = 16
HOMES = 14_200
LEAVES = 16
TARGET_MS = 1000
PATIENCE_SECONDS = 600
TABS = ("drivers/", "segments/metrics/", "calendar/", "compare/")


def wait_for_tab(url: str, cookie: str) -> tuple[float, float]:
    """The seconds until the page shows progress, and until it shows the result."""
    start, first = time.monotonic(), None
    while time.monotonic() - start < PATIENCE_SECONDS:
        with DIRECT.open(Request(url, headers={"Cookie": cookie}), timeout=120) as response:
            is_waiting = b"<progress" in response.read()
        first = first or time.monotonic() - start
        if not is_waiting:
            return first, time.monotonic() - start
        time.sleep(0.4)
    raise TimeoutError(url)


def crowd(label: str, site: str, cookies: list[str], tabs: list[str], cached: str) -> None:
    probes: dict[str, list[float]] = {"/healthz": [], cached: []}
    with ThreadPoolExecutor(PEOPLE) as pool:
        people = [
            pool.submit(wait_for_tab, site + tabs[number % len(tabs)], cookie)
            for number, cookie in enumerate(cookies)
        ]
        while not all(person.done() for person in people):
            for path, times in probes.items():
                ms, came = visit(site + path, cookies[0])
                times.append(ms if came else float("inf"))
            time.sleep(0.05)
    first, last = (
        max(times) for times in zip(*(person.result() for person in people), strict=True)
    )
    print(f"{label}: progress within {first:.2f} s, every result within {last:.1f} s")
    for name, times in zip(("/healthz", "a cached page"), probes.values(), strict=True):
        met = verdict(max(times) < TARGET_MS, f"under {TARGET_MS} ms")
        print(f"  {name}: slowest of {len(times)} took {max(times):.0f} ms {met}")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        inside(server.environment) as do,
    ):
        do("simulate", HOMES, LEAVES)
        wait_for(lambda: not do("count_jobs", "queued", "running"), PATIENCE_SECONDS)
        cookies, pages = do("invite_viewers", PEOPLE)
        tree = pages["trees:detail"]
        visit(server.url + tree, cookies[0])
        crowds = {
            "All ask for Drivers": [f"{tree}drivers/"],
            "All ask for something else": [
                f"{tree}{tab}?size={size}" for tab in TABS for size in (3, 4, 5, 6)
            ],
        }
        for label, tabs in crowds.items():
            before = do("count_jobs", "done")
            crowd(label, server.url, cookies, tabs, tree)
            print(f"  jobs run: {do('count_jobs', 'done') - before}")


if __name__ == "__main__":
    main()
