"""The Tree page in a real browser, against a real server, on 1M curves of 48 points.

Each time runs from the user's action until the frame that shows its result has been drawn.
"""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks._timing import verdict
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.browser.planting import plant
from tests.browser.server import Server
from tests.browser.steps import sign_in_by_link

HOMES = 2790
LEAVES = 128

TIMED = """async ([action, until]) => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  await frame();
  const start = performance.now();
  const element = document.querySelector(action.selector);
  if (action.value) {
    element.value = action.value;
    element.dispatchEvent(new Event("input", { bubbles: true }));
  } else element.click();
  // Polling would take processor time from the server.
  while (!document.querySelector(until)) await new Promise((done) => {
    const watch = new MutationObserver(() => done(watch.disconnect()));
    watch.observe(document, { subtree: true, childList: true, attributes: true });
  });
  await frame();
  if (document.querySelector("[role=alert]")) return null;
  return performance.now() - start;
}"""
NOTE_FIRST_FRAMES = """
for (const [name, selector] of [["tree", ".segment"], ["chart", "#chart .js-line"]]) {
  const look = () => document.querySelector(selector)
    ? setTimeout(() => (window[`${name}Drawn`] = performance.now()))
    : requestAnimationFrame(look);
  requestAnimationFrame(look);
}"""
IDLE = "body[aria-busy=false]"
OTHERS_FOUND = "#others > :not(progress)"


def timed(page: Page, selector: str, until: str = "body", value: int = 0) -> float | None:
    """Milliseconds, or None for an edit that was refused."""
    return page.evaluate(TIMED, [{"selector": selector, "value": value}, until])


def report(what: str, times: list[float | None], target: int | None = None) -> None:
    made = [time for time in times if time is not None]
    median, p95 = np.percentile(made, [50, 95])
    outcome = verdict(p95 < target, f"under {target:,} ms") if target else ""
    print(f"  {what:<44} median {median:5.0f} ms, p95 {p95:5.0f} ms of {len(made):2} {outcome}")


def shown_nodes(page: Page, selector: str) -> list[str]:
    ids = page.locator(selector).evaluate_all("all => all.map(node => node.dataset.node)")
    return [f"[data-node='{node}']" for node in np.random.default_rng(0).permutation(ids)]


def measure_opening(page: Page, url: str) -> None:
    trees, charts = [], []
    for _ in range(5):
        page.goto(url)
        charts.append(page.wait_for_function("() => window.chartDrawn").json_value())
        trees.append(page.evaluate("window.treeDrawn"))
        page.wait_for_selector(OTHERS_FOUND)
    report(f"A {LEAVES}-leaf tree on screen", trees, 1500)
    report("... and the panel's chart", charts)


def measure_exploring(page: Page) -> None:
    selections = []
    for node in shown_nodes(page, "[data-node]")[:30]:
        selections.append(timed(page, node))
        page.wait_for_selector(OTHERS_FOUND)
    report("Select a node", selections, 100)
    timed(page, "[data-node='0']", OTHERS_FOUND)
    sizes = [*range(LEAVES - 4, 0, -4), *range(8, LEAVES + 1, 4)]
    report("Move the slider", [timed(page, "#size", value=size) for size in sizes], 100)


def measure_editing(page: Page, url: str, size: int) -> None:
    """Each edit is undone, so that all start from the same tree."""
    page.goto(f"{url}?rev=0&size={size}")
    page.wait_for_selector("#chart .js-line", state="attached")
    others, edits = [], []
    forks = [fork for fork in shown_nodes(page, ".fork") if fork != "[data-node='0']"]
    buttons = cycle([".others button", "#grow", "#collapse"])
    for fork, button in islice(zip(forks, buttons, strict=False), 15):
        others.append(timed(page, fork, OTHERS_FOUND))
        edits.append(timed(page, button, IDLE))
        timed(page, "[value=undo]", IDLE)
    report(f"Other splits, {size} leaves", others, 1000)
    report(f"Use a split, grow or collapse, {size} leaves", edits, 1000)
    at_root = []
    for _ in range(3):
        timed(page, "[data-node='0']", OTHERS_FOUND)
        at_root.append(timed(page, ".others button", IDLE))
        timed(page, "[value=undo]", IDLE)
    report(f"Replace the root and regrow {size} leaves", at_root, 1000)


def measure_beside_a_job(page: Page, url: str, server: Server, location: str) -> None:
    long_fit = {"long fit": (location, TreeSettings(leaves=LEAVES, folds=20))}
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(plant, server, long_fit)
        while not page.locator(".badge.running").count() and not job.done():
            page.goto("/jobs/")
            page.wait_for_timeout(300)
        page.goto(f"{url}?rev=0&size=16")
        edits = []
        for fork in cycle(shown_nodes(page, ".fork")):
            timed(page, fork, OTHERS_FOUND)
            edits.append(timed(page, "#grow", IDLE))
            timed(page, "[value=undo]", IDLE)
            if job.done():
                break
        job.result()
    report("Grow, while a long fit takes every core", edits)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        sync_playwright() as playwright,
    ):
        data = simulate_households(Path(folder, "homes"), n_homes=HOMES)
        print(f"The explorer, on {data.n_curves:,} curves of {data.schema.points} points")
        url = plant(server, {"tree": (data.location, TreeSettings(leaves=LEAVES))})["tree"]
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(base_url=server.url, viewport={"width": 1600, "height": 1000})
        sign_in_by_link(page, server.link)
        page.add_init_script(NOTE_FIRST_FRAMES)
        measure_opening(page, url)
        measure_exploring(page)
        for size in (16, LEAVES):
            measure_editing(page, url, size)
        measure_beside_a_job(page, url, server, data.location)
        browser.close()


if __name__ == "__main__":
    main()
