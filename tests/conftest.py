import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.examples import QUICK, THOROUGH
from tests.needs import need_module

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # no test talks to another machine
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tests already run side by side

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=QUICK,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=THOROUGH)
settings.load_profile("quick")

# Hypothesis also draws constants from whichever of our modules are loaded, so a test's examples
# would depend on the tests that ran before it. It has no setting to turn that off.
if hasattr(providers, "is_local_module_file"):
    providers.is_local_module_file = lambda path: False


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    """A test on a public data set is a study, and so is slow."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "data" in item.fixturenames and "data" not in parameters:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Spare the garbage collector from searching the imported libraries again and again."""
    gc.freeze()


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
