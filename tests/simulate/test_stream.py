import numpy as np
import pytest

from streameval import Monitor
from streameval.simulate import stream as stream_module
from streameval.simulate import transactions


@pytest.fixture(scope="module")
def stream():
    return transactions(6, 1_000, fraud_rate=0.05, scenario="new-pattern", label_days=2)


class Clock:
    """Stands in for the time module, so that pacing is tested without waiting."""

    now = 100.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_pieces_add_up_to_the_stream(stream):
    pieces = list(stream.replay("7h"))
    for table in ("predictions", "labels", "features"):
        for name, column in getattr(stream, table).items():
            joined = np.concatenate([getattr(piece, table)[name] for piece in pieces])
            np.testing.assert_array_equal(joined, column)
    assert [piece.start for piece in pieces[1:]] == [piece.end for piece in pieces[:-1]]
    assert pieces[-1].end == stream.end
    assert sum((piece.changes for piece in pieces), ()) == stream.changes


def test_feeding_loses_no_label_to_a_retention(stream):
    kept, let_go = (Monitor(silence="negative", retention=r, drift=False) for r in (None, "2d"))
    stream.feed(kept)
    stream.feed(let_go)
    assert let_go.report().rows.labels_orphaned == 0
    assert let_go.report().overall.roc_auc == kept.report().overall.roc_auc


def test_pacing_waits_for_each_piece_and_catches_up(stream, monkeypatch):
    clock, came = Clock(), []
    monkeypatch.setattr(stream_module, "time", clock)
    for day, _ in enumerate(stream.replay("1d", speed=43_200)):
        came.append(clock.now - 100)
        clock.now += 5 if day == 1 else 0
    assert came == [2, 4, 9, 9, 10, 12]


@pytest.mark.parametrize("options", [{"speed": 0}, {"speed": float("nan")}, {"step": "0s"}])
def test_a_bad_pace_is_refused_at_the_call(stream, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        stream.replay(**options)


def test_iterating_gives_every_row_in_plain_values(stream):
    rows = list(stream)
    assert [y for _, y in rows] == stream.truth.tolist()
    assert rows[-1][0] == {name: column[-1] for name, column in stream.features.items()}
    assert {type(value) for value in rows[0][0].values()} == {float}


def test_a_river_model_learns_from_the_features(stream):
    from river import linear_model, preprocessing
    from sklearn.metrics import roc_auc_score

    model, scores = preprocessing.StandardScaler() | linear_model.LogisticRegression(), []
    for x, y in stream:
        scores.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    assert roc_auc_score(stream.truth[2_000:], scores[2_000:]) > 0.9
