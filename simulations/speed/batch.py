"""ROC-AUC and average precision of ten million rows at once, beside batch libraries."""

import numpy as np
import rapidstats.metrics
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from simulations.shared.running import best_time, machine, print_table
from simulations.shared.streams import binormal


def ours(y, score):
    ev = se.Evaluator(max_bins=None)
    ev.update_many(y, score)
    return ev.roc_auc, ev.average_precision


def scikit_learn(y, score):
    return roc_auc_score(y, score), average_precision_score(y, score)


def rapid(y, score):
    return rapidstats.metrics.roc_auc(y, score), rapidstats.metrics.average_precision(y, score)


def results(rows=10_000_000):
    y, score = binormal(rows)
    our_time, answer = best_time(lambda: ours(y, score), 5)
    their_time, truth = best_time(lambda: scikit_learn(y, score), 2)
    rapid_time, rapid_answer = best_time(lambda: rapid(y, score))
    sort_time, _ = best_time(lambda: np.sort(score), 5)
    assert np.allclose(answer, truth, rtol=0, atol=1e-12)
    for name, seconds, values, target in [
        ("streameval", our_time, answer, ""),
        ("scikit-learn", their_time, truth, "10x"),
        ("rapidstats", rapid_time, rapid_answer, "3x"),
        ("one `np.sort`", sort_time, None, "0.4x"),
    ]:
        error = f"{np.abs(np.subtract(values, truth)).max():.0e}" if values else ""
        yield name, f"{seconds:.3f}", f"{seconds / our_time:.2f}x", target, error


if __name__ == "__main__":
    print(f"{machine()}\n")
    print_table(["", "Seconds", "Against ours", "Target", "Off scikit-learn by"], results())
