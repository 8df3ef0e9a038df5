"""Headless Chromium, for the tests and the benchmark of the report's page."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser
        browser.close()


def opened(browser, address, **options):
    """The page once it is drawn. `page.trouble` lists its errors, and `page.asked` its requests."""
    page = browser.new_page(viewport={"width": 1360, "height": 900}, **options)
    page.trouble, page.asked = [], []
    page.on("pageerror", lambda error: page.trouble.append(str(error)))
    page.on(
        "console", lambda message: message.type == "error" and page.trouble.append(message.text)
    )
    page.on("request", lambda request: page.asked.append(request.url))
    page.goto(address)
    page.wait_for_selector("body[data-drawn]")
    return page
