"""From a fresh clone to the demo's tree on screen, with nothing installed, cached or compiled."""

import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks._timing import verdict
from tests.browser.server import environment
from tests.browser.steps import sign_in_by_link
from tests.processes import wait_for

REPOSITORY = Path(__file__).parents[1]
TARGET_SECONDS = 60


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(600_000)
        variables = environment(
            folder / "home",
            LOADTREE_DEMO="1",
            UV_CACHE_DIR=str(folder / "downloads"),
            PIP_NO_CACHE_DIR="1",
            PYTHONPATH="",
        )
        log = folder / "log"
        start = time.perf_counter()
        subprocess.run(["git", "clone", "--quiet", REPOSITORY, folder / "clone"], check=True)
        with log.open("w") as output:
            command = ["make", "run", "ARGS=--port 0"]
            server = subprocess.Popen(
                command, cwd=folder / "clone", env=variables, stdout=output, stderr=output
            )
        try:
            wait_for((folder / "clone/.venv/runtime-installed").exists, 600)
            installed = time.perf_counter() - start
            link = wait_for(lambda: re.search(r"http://\S+/link/\S+", log.read_text()))[0]
            serving = time.perf_counter() - start
            sign_in_by_link(page, link)
            page.get_by_role("button", name="Try the demo").click()
            page.locator(".segment").first.wait_for()
            shown = time.perf_counter() - start
        finally:
            server.send_signal(signal.SIGTERM)
            server.wait(30)
    print(f"Installed after {installed:.0f} s, and serving after {serving:.0f} s")
    print(f"The demo's tree after {shown:.0f} s", verdict(shown <= TARGET_SECONDS, "1 minute"))


if __name__ == "__main__":
    main()
