import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.needs import need_module

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data sets, which are not part of the project."""
    folder = os.environ.get("STREAMEVAL_TEST_DATA")
    if not folder:
        pytest.skip("STREAMEVAL_TEST_DATA does not name a folder of reference data")
    return Path(folder)


@pytest.fixture(params=["compiled", "python"])
def kernel(request, monkeypatch):
    """Runs a test on each kernel."""
    if request.param == "compiled":
        need_module("streameval.sketch._compiled")
    monkeypatch.setenv("STREAMEVAL_KERNEL", request.param)
    return request.param
