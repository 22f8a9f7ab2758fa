import pytest

from tests.render.browser import chromium
from tests.render.streams import AWKWARD


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(params=AWKWARD, scope="session")
def awkward(request):
    return AWKWARD[request.param]()
