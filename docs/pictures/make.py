"""Take the manual's pictures on simulated homes: `python -m docs.pictures.make`."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks._planted_changes import Planting, by_meter_and_day, write_meters
from benchmarks.shapes import DRAWN
from engine.dataset import Dataset
from engine.growth import fit_tree
from engine.reports import export_tree
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.browser.planting import plant
from tests.browser.server import Server
from tests.browser.steps import sign_in_by_link

HERE = Path(__file__).parent
TREES = {
    "Kinds of day": TreeSettings(leaves=6),
    "Habits": TreeSettings(question="habits", leaves=5),
    "Standard profiles": TreeSettings(question="profiles", leaves=4),
}
NEW_TARIFF = "tariff.price=0.2&tariff.windows.0.start=16:00&tariff.windows.0.end=19:00"


def take(page: Page, name: str, path: str, until: str = "main", height: int = 860) -> None:
    page.set_viewport_size({"width": 1400, "height": height})
    page.goto(path)
    page.wait_for_selector(until, state="attached")
    page.wait_for_function(DRAWN)
    page.wait_for_timeout(500)
    page.screenshot(path=HERE / f"{name}.png")


def take_changes(page: Page, server: Server, folder: Path, data: Dataset) -> None:
    kw = by_meter_and_day(data)[:200, :90]
    changed, chosen = Planting().plant(kw, seed=0)
    for meter in [int(name[1:]) for name in chosen][::10]:
        kw[meter] = changed[meter]
    homes = write_meters(folder / "changed" / "Simulated homes", kw, str(data.first_date))
    (tree,) = plant(server, {"Changed": (homes.location, TREES["Habits"])}).values()
    page.goto(f"{tree}compare/changes/")
    page.get_by_role("link", name="All curves, to work through").click()
    page.wait_for_selector(".change")
    take(page, "changes", page.url, ".js-line", 840)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        sync_playwright() as playwright,
    ):
        data = simulate_households(Path(folder, "Simulated homes"))
        wanted = {name: (data.location, settings) for name, settings in TREES.items()}
        days, habits, profiles = plant(server, wanted).values()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=server.url)
        sign_in_by_link(page, server.link)

        take(page, "explorer", days, ".others button")
        take(page, "habits", habits, ".others button")
        take(page, "profiles", f"{profiles}profiles/", ".js-line", 1100)
        take(page, "peaks", f"{profiles}peaks/?meters.0=50&rating=150", ".js-line", 1350)
        bills = f"{NEW_TARIFF}&tariff.windows.0.price=0.6&against.price=0.3&revenue_neutral=on"
        take(page, "bills", f"{profiles}bills/?{bills}", ".figures", 1160)
        take_changes(page, server, Path(folder), data)
        page.goto(f"{days}publish/")
        page.get_by_role("button", name="Make a draft").click()
        page.wait_for_url("**/copies/**")
        take(page, "publishing", page.url, ".js-line")

        report = Path(folder, "report.pdf")
        tree = fit_tree(data.schema, data.shards, TREES["Kinds of day"]).tree
        export_tree(tree, report, data, title="Simulated homes")
        first_page = ["-png", "-singlefile", "-r", "90"]
        subprocess.run(["pdftoppm", *first_page, report, HERE / "report"], check=True)


if __name__ == "__main__":
    main()
