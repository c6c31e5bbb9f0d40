"""Twenty people browse a real server on loopback while fits run, on each kind of database."""

import random
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from benchmarks._timing import verdict
from tests.browser.server import Server
from tests.operations.inside import inside
from tests.postgres import running_postgres
from tests.processes import wait_for
from tests.services import Redis, create_database

PEOPLE = 20
SECONDS = 60
# Between one page's arrival and the next click.
PAUSE_SECONDS = (0.5, 2.5)
FITS_AT_ONCE = 2
TARGET_MS = 300

DIRECT = build_opener(ProxyHandler({}))

Visit = tuple[str, float, bool]


def visit(url: str, cookie: str) -> tuple[float, bool]:
    start = time.monotonic()
    try:
        with DIRECT.open(Request(url, headers={"Cookie": cookie}), timeout=30) as response:
            came = bool(response.read()) and response.url == url
    except OSError:
        came = False
    return 1000 * (time.monotonic() - start), came


def browse(url: str, cookie: str, pages: dict[str, str], until: float, seed: int) -> list[Visit]:
    """Each visit's page, its milliseconds, and whether that page came."""
    chance, visits = random.Random(seed), []
    while True:
        time.sleep(chance.uniform(*PAUSE_SECONDS))
        if time.monotonic() > until:
            return visits
        name = chance.choice(list(pages))
        visits.append((name, *visit(url + pages[name], cookie)))


def measure(label: str, folder: Path, seconds: float, **variables: str) -> None:
    with Server(folder, **variables) as server, inside(server.environment) as do:
        do("start_demo")
        wait_for(lambda: not do("count_jobs", "queued", "running"), 300)
        cookies, pages = do("invite_viewers", PEOPLE)
        first = {name: visit(server.url + path, cookies[0])[0] for name, path in pages.items()}
        wait_for(lambda: not do("count_jobs", "queued", "running"), 300)
        before, until = do("count_jobs", "done"), time.monotonic() + seconds
        with ThreadPoolExecutor(PEOPLE) as pool:
            people = [
                pool.submit(browse, server.url, cookie, pages, until, seed)
                for seed, cookie in enumerate(cookies)
            ]
            while time.monotonic() < until:
                for _ in range(FITS_AT_ONCE - do("count_jobs", "queued", "running")):
                    do("start_fit", f"Fit {time.monotonic()}", 64, 5)
                time.sleep(0.25)
        fits, failed = do("count_jobs", "done") - before, do("count_jobs", "failed")
    visits = [visit for person in people for visit in person.result()]
    errors = failed + sum(not came for *_, came in visits)
    median, slow = np.percentile([ms for _, ms, _ in visits], [50, 95])
    print(f"{label}: {len(visits)} pages for {PEOPLE} people in {seconds:.0f} s, {fits} fits done")
    print(f"  errors: {errors} {verdict(not errors, '0')}")
    met = verdict(slow < TARGET_MS, f"under {TARGET_MS} ms")
    print(f"  median {median:.0f} ms, 95th percentile {slow:.0f} ms {met}")
    print(f"  slowest first visit, before the clock started: {max(first.values()):.0f} ms")
    by_page = defaultdict(list)
    for name, ms, _ in visits:
        by_page[name].append(ms)
    print("  medians:", ", ".join(f"{n} {np.median(ms):.0f}" for n, ms in sorted(by_page.items())))


def main() -> None:
    seconds = min(SECONDS, float(sys.argv[1])) if sys.argv[1:] else SECONDS
    with tempfile.TemporaryDirectory() as folder:
        measure("SQLite", Path(folder), seconds)
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as postgres,
        Redis(folder) as redis,
    ):
        services = {"DATABASE_URL": create_database(postgres), "REDIS_URL": redis.url}
        measure("PostgreSQL and Redis", Path(folder), seconds, **services)


if __name__ == "__main__":
    main()
