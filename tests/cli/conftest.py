import json
from dataclasses import dataclass

import pytest

from streameval.cli.main import main


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder. Text is split at spaces, and paths are not."""
    monkeypatch.chdir(tmp_path)

    def run(*parts):
        words = [
            word for part in parts for word in (part.split() if isinstance(part, str) else [part])
        ]
        with pytest.raises(SystemExit) as end:
            main(list(map(str, words)))
        return Run(end.value.code, *capsys.readouterr())

    return run
