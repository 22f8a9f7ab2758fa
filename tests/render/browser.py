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


@contextmanager
def chromium():
    program = need_program("chromium")
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """A page, with every error that it reports and every address that it asks for."""

    def __init__(self, browser, address, width=1280, height=900, **options):
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.page.set_default_timeout(60_000)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._note)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(address)

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(message.text)

    def drawn(self):
        self.page.wait_for_selector("body[data-drawn]")
        return self.page
