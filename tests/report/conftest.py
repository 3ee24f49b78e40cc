import shutil

import pytest


@pytest.fixture
def browser_page():
    """A page in Chromium, offline."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser.new_page(offline=True)
