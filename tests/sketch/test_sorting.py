"""What must hold although a large sort works in place, and on a second thread."""

import threading

import numpy as np
import pytest

import streameval as se
from streameval.sketch import sorting, tally


def test_scores_are_sorted_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(sorting.os, "cpu_count", lambda: 2)
    scores = np.random.default_rng(0).normal(size=sorting._WORTH_TWO_CORES)
    expected = np.sort(scores)
    sorting.sort(scores, False)
    assert (scores == expected).all()


def test_a_sort_that_outlives_an_interrupted_read_spoils_no_score(monkeypatch):
    def leave_half_done(scores, _):
        scores[:] = scores[0]
        raise KeyboardInterrupt

    ev = se.Evaluator()
    ev.update_many([0, 0, 1, 1], [0.8, 0.1, 0.5, 0.9])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tally, "sort", leave_half_done)
        ev.curve()
    assert ev.roc_auc == 0.75
