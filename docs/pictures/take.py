"""Take the manual's screenshots from the synthetic clip: `make pictures`. It needs Chromium."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from polypwatch_app.hosting.runtime import serving_repository
from polypwatch_app.hosting.serving import serve_briefly
from polypwatch_app.media.demo_clip import write_clip

HERE = Path(__file__).parent
POLYPWATCH = [sys.executable, "-m", "polypwatch_app"]


@contextmanager
def browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_page()


def take_file(page: Page, path: Path, name: str, height: int) -> None:
    page.set_viewport_size({"width": 1040, "height": height})
    # A report names its source, and the manual should not name this machine's folders.
    page.set_content(path.read_text().replace(f"{Path.cwd()}{os.sep}", ""))
    page.screenshot(path=HERE / name, quality=85)


def take_live_page(page: Page, server: str) -> None:
    command = [*POLYPWATCH, "watch", "synthetic.mp4", "--server", server, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stderr
            address = next(filter(None, (re.search(r"http://\S+", line) for line in watch.stderr)))
            page.set_viewport_size({"width": 1120, "height": 680})
            page.set_default_timeout(120_000)
            page.goto(address[0])
            page.get_by_label("Case reference").fill("synthetic-1")
            page.get_by_text("Start procedure").click()
            page.get_by_text("Mark caecum").click()
            page.wait_for_timeout(12_000)  # so that the clocks have something to show
            page.locator(".room[data-tone=good] .is-in-view:not([data-shape=square])").wait_for()
            page.screenshot(path=HERE / "live.jpg", quality=85)
        finally:
            watch.terminate()


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving_repository(None) as repository,
        serve_briefly(repository) as endpoints,
    ):
        os.chdir(scratch)
        write_clip(Path("synthetic.mp4"))
        server = ["--server", endpoints.address]
        metrics = ["--metrics", f"{endpoints.host}:{endpoints.metrics_port}"]
        subprocess.run([*POLYPWATCH, "analyze", "synthetic.mp4", "--out=.", *server], check=True)
        capacity = ["capacity", "--out=.", "--fps=5", "--seconds=5", "--budget-ms=200"]
        subprocess.run([*POLYPWATCH, *capacity, *server, *metrics], check=True)
        with browser_page() as page:
            take_live_page(page, endpoints.address)
            take_file(page, Path("synthetic.report.html"), "report.jpg", height=910)
            take_file(page, Path("capacity.html"), "capacity.jpg", height=900)


if __name__ == "__main__":
    main()
