import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

PATIENCE = 60_000  # milliseconds


@contextmanager
def started(folder):
    """`twoviews app` in a process of its own, on loopback, until Ctrl+C."""
    pytest.importorskip("shiny")
    command = [sys.executable, "-c", "from twoviews.cli import main; main()", "app", "--no-browser", "--folder", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            parts = urlsplit(address)
            yield SimpleNamespace(address=address, host=parts.netloc, port=parts.port, path=parts.path, folder=folder)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()
    assert process.returncode == 0


@pytest.fixture(scope="session")
def start_app():
    return started


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    with started(tmp_path_factory.mktemp("app") / "work") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    playwright.expect.set_options(timeout=PATIENCE)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(app, browser):
    """A new analysis on a laptop's screen. It must ask nothing of any other address, and no script may fail."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(PATIENCE)
        page, asked, failures = context.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", failures.append)
        page.goto(app.address)
        page.get_by_role("button", name="New analysis").click()
        page.locator(".zones.empty").wait_for()
        yield page
        assert page.locator(".shiny-output-error, [data-fault]").count() == 0
    assert failures == []
    assert [url for url in asked if not url.startswith(("http://127.0.0.1:", "data:"))] == []
