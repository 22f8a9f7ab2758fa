"""Headless Chromium and Firefox, for tests of the report and of the live page."""

from contextlib import contextmanager
from importlib.metadata import version

from tests.needs import lacking, need_module, need_program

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
def _launched(engine, program, **options):
    path = need_program(program)
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        browser = getattr(playwright, engine).launch(executable_path=path, **options)
        try:
            yield browser
        finally:
            browser.close()


def chromium():
    return _launched("chromium", "chromium", args=QUIET + BRIEF)


def firefox():
    """Debian's own build, which Playwright drives by WebDriver BiDi under this channel's name."""
    need_module("playwright")
    if tuple(map(int, version("playwright").split(".")[:2])) >= (1, 65):
        lacking("Playwright is not below 1.65, as Firefox ESR needs")
    return _launched("firefox", "firefox-esr", channel="moz-firefox")


class Tab:
    """A page, with every error that it reports and every address that it asks for."""

    def __init__(self, browser, address="about:blank", width=1280, height=900, **options):
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.has_themes = browser.browser_type.name == "chromium"  # Firefox ESR emulates none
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
