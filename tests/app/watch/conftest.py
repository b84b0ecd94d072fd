import pytest
from playwright.sync_api import expect, sync_playwright

from support.processes import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture
def page(browser):
    """A page with a touch screen. A test fails if one of its scripts raises an error."""
    with browser.new_context(has_touch=True) as context:
        opened = context.new_page()
        opened.set_default_timeout(60_000)
        errors = []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert errors == []
