import pytest

from tests.render.browser import Tab, chromium
from tests.render.streams import AWKWARD


@pytest.fixture(scope="module")
def tab():
    """One tab for all of a file's tests, in a time zone that no report has."""
    with chromium() as browser:
        yield Tab(browser, timezone_id="Asia/Tokyo")


@pytest.fixture(params=AWKWARD, scope="session")
def awkward(request):
    return AWKWARD[request.param]()
