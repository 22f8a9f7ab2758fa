from pathlib import Path

import pytest

LOG = "score,label,shop\n0.1,0,a.b\n0.4,1,a.b\n0.6,0,c\n0.9,1,a.b\n"


@pytest.fixture
def gate(run):
    Path("log.csv").write_text(LOG)
    flags = "evaluate log.csv --segment shop --at fpr=0.5 --every 2 --save s"
    return lambda *texts: run(flags, *(it for text in texts for it in ("--require", Path(text))))


def test_requirements_that_hold(gate):
    done = gate(
        *("overall.roc_auc>=0.75", "overall.roc_auc < 0.8", "overall.n=4", "overall.n!=5"),
        *("segments.a.b.roc_auc==1", "overall.at.fpr=0.5.recall>0.9", "periods.-1.n<=2"),
        *("health.status!=failing", "overall.is_exact=true", "settings.silence=unknown"),
    )
    assert done.status == 0, done.err


def test_each_failure_is_named(gate, run):
    done = gate("overall.roc_auc>0.75", "overall.n=4", "health.status=ok")
    assert done.status == 1
    assert [line for line in done.err.splitlines() if line.startswith("Failed")] == [
        "Failed: overall.roc_auc>0.75, as it is 0.75",
        "Failed: health.status=ok, as it is unknown",
    ]
    assert run("merge s --require overall.roc_auc>0.75").status == 1
    assert run("merge s --require overall.roc_auc>0.7").status == 0


@pytest.mark.parametrize("path", ["segments.c.roc_auc", "mature.roc_auc", "periods.7.roc_auc"])
def test_an_undefined_figure_fails(gate, path):
    done = gate(f"{path}!=0.5")
    assert done.status == 1
    assert "as it is undefined: " in done.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("overall.rocauc>0.9", "try overall.roc_auc"),
        ("mature.rocauc>0.9", "try mature.roc_auc"),
        ("roc_auc>0.9", "overall.roc_auc"),
        ("overall.roc_auc", "put it in quotes"),
        ("overall.roc_auc=>0.9", "is not a path"),
        ("overall>1", "is not one figure"),
        ("overall.n.real>1", "names nothing"),
        ("overall.roc_auc>nan", "needs a number"),
        ("overall.n=1+3", "needs a number"),
        ("health.status!=failed", "ok, unknown, warning, failing"),
        ("health.status>1", "compare with = or !="),
    ],
)
def test_a_bad_requirement_is_a_usage_error_and_writes_nothing(gate, text, words):
    done = gate(text)
    assert (done.status, Path("s").exists()) == (2, False)
    assert words in done.err


def test_a_flag_adds_to_the_requirements_of_a_file(run):
    Path("log.csv").write_text("score,label\n0.9,1\n0.1,0\n")
    Path("gates.toml").write_text('require = ["overall.n>5"]')
    for flags, failed in (("", 1), ("--require overall.n>1", 1), ("--require overall.n>9", 2)):
        done = run("evaluate log.csv", flags, "--config gates.toml")
        assert (done.status, done.err.count("Failed: ")) == (1, failed)
