"""The app as a new user meets it: the choices that three public studies take, and how soon a feature's plot appears.

    python benchmarks/app_use.py [STUDY...]

It needs Playwright and `chromium`. A choice is one click or one drop of files.
"""

import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright
from protocols import data_path

# The files, and then what to click before Run. Every click follows a question or a message of the page.
STUDIES = {
    "serrf": ([data_path("lab/serrf_lipidomics.xlsx")], [("button", "Yes")]),
    "amide": ([data_path("lab/amide.csv.gz")], [("radio", "Compare groups")]),
    "sugarcane": (
        sorted(data_path("lab/sugarcane").glob("*")),
        [("button", f"Leave out {name}") for name in ("Nirone22.CSV", "Scio.CSV", "F750.CSV")],
    ),
}
PATIENCE = 600_000  # milliseconds
# From the choice in the menu until the new picture is painted, by the page's own clock.
SECONDS_TO_PLOT = """async place => {
    const source = () => document.querySelector("#feature img").src;
    const menu = document.querySelector("#feature select"), earlier = source(), start = performance.now();
    menu.selectedIndex = place;
    menu.dispatchEvent(new Event("change", {bubbles: true}));
    while (source() == earlier) await new Promise(resume => setTimeout(resume, 10));
    await document.querySelector("#feature img").decode();
    await new Promise(requestAnimationFrame);
    return (performance.now() - start) / 1000;
}"""


def use(page, study):
    files, clicks = STUDIES[study]
    page.get_by_role("button", name="New analysis").click()
    page.locator(".zones.empty").get_by_label("tables").set_input_files(files)
    for role, name in [*clicks, ("button", "Run:")]:
        page.get_by_role(role, name=name).click()
    page.get_by_role("link", name="Download the run").wait_for()
    finished = time.monotonic()
    page.locator("#feature img").wait_for()
    first = time.monotonic() - finished
    page.locator("#sample img").wait_for()
    seconds = [page.evaluate(SECONDS_TO_PLOT, place) for place in range(5, 30, 5)]
    print(f"{study}: {len(clicks) + 2} choices. {page.locator('h1').inner_text()}")
    print(f"  The first plot after {first:.1f} s, and another feature's after {statistics.median(seconds):.2f} s.")


def main(studies):
    command = [sys.executable, "-c", "from twoviews.cli import main; main()", "app", "--no-browser", "--folder"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*command, folder], stdout=subprocess.PIPE, text=True) as app,
    ):
        try:
            with (
                sync_playwright() as driver,
                driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
            ):
                page = browser.new_page(viewport={"width": 1366, "height": 768})
                page.set_default_timeout(PATIENCE)
                page.goto(app.stdout.readline().strip())
                for study in studies:
                    use(page, study)
        finally:
            app.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main(sys.argv[1:] or STUDIES)
