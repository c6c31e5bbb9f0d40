"""Every feature through each interface, on simulated inputs of five unusual shapes.

`python -m benchmarks.shapes 30000` takes a year of that many homes instead.
A page is timed until the charts in view are drawn, and a job until its result has arrived.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import polars as pl
import requests
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks import _homes
from engine import CurveTree
from engine.dataset import Dataset
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.study import Study
from engine.tree.storage import load_tree
from tests.browser.server import LOADTREE, Server
from tests.operations.inside import inside
from webapp.trees.queries import as_query

Timer = Callable[[str], AbstractContextManager[None]]


class Shape(NamedTuple):
    meters: int
    days: int
    step_minutes: int = 30
    gaps: float = 0
    attributes: int = 2
    # The benchmarks' homes, in Parquet, in place of noise in CSV.
    is_homes: bool = False

    @property
    def readings(self) -> str:
        return "readings.parquet" if self.is_homes else "readings.csv"

    @property
    def studies(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """They need many meters, and a long time."""
        return STUDIES if min(self.meters, self.days) >= 100 else {}


SHAPES = {
    "20k meters": Shape(20_000, 3, 60),
    "10 years": Shape(1, 3650),
    "1 minute": Shape(20, 45, 1),
    "30% gaps": Shape(100, 365, gaps=0.3),
    "200 attrs": Shape(1000, 5, attributes=200),
}
LEAVES = 16
TABS = {
    "Segments": "segments/",
    "Load metrics": "segments/metrics/",
    "Calendar": "calendar/",
    "Drivers": "drivers/",
    "Validation": "validation/",
    "Compare": "compare/",
}
TARIFFS = {
    "tariff": {"price": 0.2, "windows": [{"start": "16:00", "end": "19:00", "price": 0.6}]},
    "against": {"price": 0.3},
}
# The page and the parameters of each, on a tree of standard profiles.
STUDIES: dict[str, tuple[str, dict[str, Any]]] = {
    "backtest": ("validation/", {}),
    "peaks": ("peaks/", {"meters": ["50"]}),
    "bills": ("bills/", TARIFFS),
    "effect": ("compare/effect/", {"group": "tariff=flat", "since": "2023-07-01"}),
    "changes": ("compare/changes/", {}),
}
DRAWN = """() => ![...document.querySelectorAll(".chart:not(.js-plotly-plot), progress")].some(
  (part) => part.checkVisibility() && part.getBoundingClientRect().top < innerHeight)"""
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_inputs(folder: Path, shape: Shape) -> None:
    """Readings, the meters' attributes, the same meters as new customers, and two tariffs."""
    folder.mkdir()
    if shape.is_homes:
        _homes.write_readings(folder / shape.readings, _homes.readings(shape.meters))
        homes = _homes.meters(shape.meters)
    else:
        homes = write_noise(folder / shape.readings, shape)
    homes.write_csv(folder / "homes.csv")
    homes.with_columns(annual_kwh=3000).write_csv(folder / "new.csv")
    for name, tariff in TARIFFS.items():
        (folder / f"{name}.json").write_text(json.dumps(tariff))


def write_noise(path: Path, shape: Shape) -> pl.DataFrame:
    """Returns the meters' attributes."""
    random, per_meter = np.random.default_rng(0), shape.days * 1440 // shape.step_minutes
    ids = pl.Series([f"MAC{number:06}" for number in range(shape.meters)])
    minutes = np.arange(per_meter) * shape.step_minutes
    stamps = pl.Series(np.datetime64("2023-01-01", "ms") + minutes * 60_000).dt.strftime("%F %T")
    kept = np.flatnonzero(random.random(shape.meters * per_meter) >= shape.gaps)
    meter, slot = np.divmod(kept, per_meter)
    day, hour = np.divmod(minutes[slot] // 60, 24)
    habits = 1 + (meter % 2) * (hour < 6) + (day % 7 == 2) * (hour > 17)
    kwh = (random.gamma(2, 0.1, len(kept)) * habits).round(3)
    readings = pl.DataFrame({"meter": ids.gather(meter), "time": stamps.gather(slot), "kwh": kwh})
    readings.write_csv(path)
    columns = {"meter": ids, "tariff": np.resize(["flat", "night"], shape.meters)}
    for number in range(1, shape.attributes):
        choices = np.arange(1000) / 10 if number % 5 == 1 else ["gas", "oil", "wood", "none"]
        columns[f"answer {number}"] = random.choice(choices, shape.meters)
    return pl.DataFrame(columns)


def command_line(timed: Timer, folder: Path, shape: Shape) -> None:
    commands = {
        "--help": "",
        "import": f"{shape.readings} --attributes homes.csv --timezone UTC --out data",
        "curves": "data",
        "fit": f"data --leaves {LEAVES} --out tree.json",
        "apply": "tree.json data --out segments.csv",
        "profiles": "tree.json new.csv --year 2026 --same-pattern --out year.csv",
        "export": "tree.json --dataset data --out report.pdf",
    }
    studies = {
        "fit --question habits": "data --out habits.json",
        "fit --question profiles": "data --out kinds.json",
        "backtest": "kinds.json data",
        "peaks": "kinds.json data --meters 50",
        "bills": "kinds.json data --tariff tariff.json --against against.json",
        "effect": "data --group tariff=flat --since 2023-07-01",
        "changes": "data",
    }
    for name, arguments in (commands | studies if shape.studies else commands).items():
        with timed(f"Command: {name}"):
            command = [LOADTREE, *name.split(), *arguments.split()]
            done = subprocess.run(command, cwd=folder, stdout=DEVNULL, stderr=PIPE, check=False)
        assert not done.returncode, done.stderr


def python(timed: Timer, folder: Path, shape: Shape) -> None:
    data = folder / "data"
    with timed("Python: fit"):
        tree = CurveTree(max_leaves=LEAVES).fit(data)
    for method in (tree.apply, tree.predict, tree.score):
        with timed(f"Python: {method.__name__}"):
            method(data)
    with timed("Python: save and load"):
        tree.save(folder / "saved.json")
        CurveTree.load(folder / "saved.json")
    for name, (_, parameters) in shape.studies.items():
        with timed(f"Python: {name}"):
            study = Study(tree=load_tree(folder / "kinds.json"), dataset=Dataset.open(data))
            study.result(ANALYSES[name].parse(parameters).completed(study))


def api(timed: Timer, folder: Path, shape: Shape, url: str, token: str) -> list[str]:
    """The ids of the dataset, of a tree, and of one whose studies are not cached, if it has any."""
    session = requests.Session()
    session.trust_env, session.headers["Authorization"] = False, f"Bearer {token}"

    def call(method: str, path: str, **options: Any) -> requests.Response:
        answer = session.request(method, f"{url}/api/v1/{path}", **options)
        assert answer.ok, answer.text
        return answer

    def finish(kind: str, path: str, **options: Any) -> Any:
        work = call("POST", path, **options).json()
        while work["state"] in ("queued", "running"):
            time.sleep(0.05)
            work = call("GET", f"{kind}/{work['id']}").json()
        assert work["state"] == "done", work
        return work

    def attach(field: str, *names: str) -> list[Any]:
        return [(field, (name, (folder / name).read_bytes())) for name in names]

    with timed("API: upload and import"):
        upload = call("POST", "uploads", files=attach("files", shape.readings, "homes.csv")).json()
        asked = {"mapping": {"timezone": "UTC"}}
        dataset = finish("jobs", f"uploads/{upload['id']}/import", json=asked)["result"]
    with timed("API: fit"):
        fit = {"settings": {"leaves": LEAVES}}
        tree = finish("jobs", f"datasets/{dataset}/trees", json=fit)["result"]
    formats = ("html", "pdf", "xlsx", "csv", "sql", "json", "png")
    orders: dict[str, Any] = {f"exports {name}": {"json": {"format": name}} for name in formats}
    orders["segments"] = {"data": {"format": "csv"}}
    orders["profiles"] = {
        "data": {"year": 2026, "same_pattern": True},
        "files": attach("customers", "new.csv"),
    }
    for name, options in orders.items():
        with timed(f"API: {name}"):
            export = finish("exports", f"trees/{tree}/{name.split()[0]}", **options)
            call("GET", f"exports/{export['id']}/file")
    if not shape.studies:
        return [dataset, tree]
    grow = partial(finish, "jobs", f"datasets/{dataset}/trees")
    with timed("API: fit, standard profiles"):
        kinds = grow(json={"settings": {"question": "profiles"}})["result"]
    for name, (_, parameters) in shape.studies.items():
        with timed(f"API: {name}"):
            finish("exports", f"trees/{kinds}/analyses/{name}", json={"parameters": parameters})
    return [dataset, tree, grow(json={"settings": {"question": "profiles"}})["result"]]


def visit(timed: Timer, page: Page, name: str, path: str, until: str = "main") -> None:
    with timed(name):
        response = page.goto(path)
        assert response
        assert response.ok, page.inner_text("main")
        page.wait_for_selector(until, state="attached")
        page.wait_for_function(DRAWN)
        page.evaluate(NEXT_FRAME)


def fetch_tabs(timed: Timer, page: Page, name: str, home: str, paths: Iterable[str]) -> None:
    with timed(name):
        for path in paths:
            assert page.request.get(f"{home}{path}?rev=0").ok


def open_other_splits(page: Page, path: str) -> None:
    page.goto(path)
    page.wait_for_selector("#others button")
    # On a large dataset they are found only when asked for.
    for button in page.get_by_role("button", name="Read the dataset to find them").all():
        button.click()
    page.wait_for_selector(".others button")
    page.wait_for_function(DRAWN)


def as_owner(timed: Timer, page: Page, dataset: str, tree: str, kinds: str = "") -> None:
    show, home = partial(visit, timed, page), f"/trees/{tree}/"
    show("Browser: dataset", f"/datasets/{dataset}/", "#mean-chart .js-line")
    show("Browser: New tree", f"/trees/new/{dataset}/")
    with timed("Browser: Tree, with other splits"):
        open_other_splits(page, home)
    for name, path in TABS.items():
        show(f"Browser: {name}", home + path)
    show("Browser: meters", f"{home}meters/")
    show("Browser: one meter", f"{home}meter/?id=MAC000000")
    show("Browser: drift", f"{home}compare/datasets/?dataset={dataset}")
    fetch_tabs(timed, page, "Browser: six tabs again, server only", home, TABS.values())
    page.goto(f"{home}validation/")
    for study in ("stability", "ensembles"):
        # Stability that is quick comes with the page, and has no button.
        for button in page.locator(f"form#{study} button").all():
            with timed(f"Browser: {study}, as a job"):
                button.click()
                page.wait_for_selector(f"form#{study}", state="detached")
    open_other_splits(page, f"{home}?node=0")
    with timed("Browser: replace the root"):
        page.locator(".others button").first.click()
        page.wait_for_selector("[value=undo]:enabled")
    for name, (path, parameters) in STUDIES.items() if kinds else ():
        show(f"Browser: {name}", f"/trees/{kinds}/{path}?{urlencode(as_query(parameters), True)}")


def as_reader(timed: Timer, page: Page, copy: str) -> None:
    visit(timed, page, "Reader: Tree", copy, "#chart .js-line")
    paths = [path for name, path in TABS.items() if name != "Compare"]
    fetch_tabs(timed, page, "Reader: five tabs, server only", copy, paths)


def open_page(browser: Browser, url: str, cookie: str) -> Page:
    page = browser.new_page(base_url=url, viewport={"width": 1440, "height": 900})
    name, value = cookie.split("=")
    page.context.add_cookies([{"name": name, "value": value, "url": url}])
    page.set_default_timeout(300_000)
    return page


def measure(
    timed: Callable[[str, str], AbstractContextManager[None]],
    folder: Path,
    shapes: dict[str, Shape],
) -> None:
    """One server takes all shapes, so the first of them bears the cold starts."""
    first = partial(timed, next(iter(shapes)))
    with sync_playwright() as playwright, ExitStack() as stack:
        with first("Start a new server"):
            server = stack.enter_context(Server(folder))
        do = stack.enter_context(inside(server.environment))
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = stack.enter_context(playwright.chromium.launch(executable_path=chromium))
        cookie, token = do("admit_owner")
        page = open_page(browser, server.url, cookie)
        visit(first, page, "First page", "/")
        for name, shape in shapes.items():
            print(f"{name}: {shape}", flush=True)
            own = partial(timed, name)
            write_inputs(inputs := folder / name, shape)
            command_line(own, inputs, shape)
            python(own, inputs, shape)
            dataset, tree, *kinds = api(own, inputs, shape, server.url, token)
            as_owner(own, page, dataset, tree, *kinds)
            # One meter's tree cannot be published.
            if shape.meters > 1:
                with own("Publish a copy"):
                    reader, copy = do("publish", tree)
                with open_page(browser, server.url, reader) as other:
                    as_reader(own, other, copy)


def main(homes: str = "") -> None:
    shapes = {f"{homes} homes": Shape(int(homes), 365, is_homes=True)} if homes else SHAPES
    seconds: dict[str, dict[str, str]] = defaultdict(dict)

    @contextmanager
    def timed(shape: str, feature: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[feature][shape] = f"{time.perf_counter() - start:.2f}"
        print(f"  {feature}: {seconds[feature][shape]}", file=sys.stderr, flush=True)

    # An installed package has its bytecode. Without it, each command would time Python's compiler.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        measure(timed, Path(folder), shapes)
    for feature, cells in {"Seconds": {name: name for name in shapes}, **seconds}.items():
        print(f"{feature:<38}" + "".join(f"{cells.get(name, '-'):>12}" for name in shapes))


if __name__ == "__main__":
    main(*sys.argv[1:])
