import pytest

from tests.service.rigs import Rig


@pytest.fixture
def rig(tmp_path):
    """Makes Rigs, each in a folder of its own unless it is given one, and closes them."""
    made = []

    def make(folder=None, **options):
        made.append(Rig(folder or tmp_path / f"state{len(made)}", **options))
        return made[-1]

    yield make
    for each in made:
        each.monitor._store.close()
