import pytest

from tests.render.browser import Tab, chromium, firefox
from tests.render.streams import AWKWARD

BROWSERS = [pytest.param(launch, marks=pytest.mark.slow) for launch in (chromium, firefox)]


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request):
    """One tab in each browser for all of a file's tests, in a time zone that no report has."""
    with request.param() as browser:
        yield Tab(browser, timezone_id="Asia/Tokyo")


@pytest.fixture(params=AWKWARD, scope="session")
def awkward(request):
    return AWKWARD[request.param]()
