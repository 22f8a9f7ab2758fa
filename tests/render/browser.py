"""Headless Chromium, for tests of the report and of the live page."""

from contextlib import contextmanager

from tests.needs import need_module, need_program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
BRIEF = ["--disable-software-rasterizer", "--js-flags=--no-opt"]  # too short a run to repay these


@contextmanager
def chromium():
    program = need_program("chromium")
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET + BRIEF)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """A page, with every error that it reports and every address that it asks for."""

    def __init__(self, browser, address="about:blank", width=1280, height=900, **options):
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.page.set_default_timeout(60_000)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._note)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.go(address)

    def go(self, address):
        """Opens another page in this tab, which is much quicker than opening another tab."""
        self.page.goto("about:blank")
        self.errors.clear()
        self.requests.clear()
        self.page.goto(address)
        return self

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(message.text)

    def drawn(self):
        self.page.wait_for_selector("body[data-drawn]")
        return self.page
