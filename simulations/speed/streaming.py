"""One row at a time through a window, beside river's rolling metrics."""

from functools import partial
from itertools import islice
from statistics import median

from river.metrics import RollingPRAUC, RollingROCAUC
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from simulations.shared.running import best_time, machine, print_table
from simulations.shared.streams import binormal, sigmoid
from streameval.sketch.kernel import kernel_name

ROUNDS = 9
AUC_TARGETS = {1_000: 8, 10_000: 50, 100_000: 600}  # times as fast as river, by window
HEADER = ["Work", "Window", "µs a row", "river", "Speed-up", "Target", "Error: ours, river's"]
FIGURES = {
    "roc_auc": (RollingROCAUC, roc_auc_score),
    "average_precision": (RollingPRAUC, average_precision_score),
}


def stream(rows, prevalence):
    y, z = binormal(rows, prevalence)
    return y.tolist(), sigmoid(z).tolist()


def our_steps(ev, figure, rows):
    if figure == "roc_auc":
        for y, score in rows:
            ev.update(y, score)
            value = ev.roc_auc
    else:
        for y, score in rows:
            ev.update(y, score)
            value = ev.average_precision
    return value


def river_steps(metric, rows):
    for y, score in rows:
        metric.update(y, score)
        value = metric.get()
    return value


def step_time(work, rows, steps):
    """The mean time of the next so many steps, and the last answer."""
    part = list(islice(rows, steps))
    seconds, answer = best_time(lambda: work(part), 1)
    return seconds / steps, answer


def update_then_read(figure, window, prevalence, target):
    peer, truth = FIGURES[figure]
    our_count = max(window // 2, 100_000) if prevalence < 0.1 else 20_000
    our_count = our_count if kernel_name() == "compiled" else 200
    river_count = 20_000_000 // window
    y, score = stream(window + ROUNDS * max(our_count, river_count), prevalence)

    def error(answer, steps):
        end = window + ROUNDS * steps
        return abs(answer - truth(y[end - window : end], score[end - window : end]))

    ev, metric = se.Evaluator(window=window), peer(window_size=window)
    for row in zip(y[:window], score, strict=False):
        ev.update(*row)
        metric.update(*row)
    metric.get()
    our_rows, river_rows = (zip(y[window:], score[window:], strict=True) for _ in range(2))
    times = []
    for _ in range(ROUNDS):  # in turns, so that both meet the same noise
        ours, answer = step_time(partial(our_steps, ev, figure), our_rows, our_count)
        theirs, river_answer = step_time(partial(river_steps, metric), river_rows, river_count)
        times.append((ours, theirs))
    ours, theirs = map(median, zip(*times, strict=True))
    assert error(answer, our_count) < 1e-12
    return [
        f"Update, read `{figure}`"
        + ("" if prevalence == 0.01 else f", {prevalence:.0%} positives"),
        f"{window:,}",
        f"{ours * 1e6:,.2f}",
        f"{theirs * 1e6:,.2f}",
        f"{theirs / ours:,.1f}x",
        f"{target:,}x",
        f"{error(answer, our_count):.0e}, {error(river_answer, river_count):.0e}",
    ]


def read_once(window=100_000, rows=1_000_000):
    y, score = stream(rows, 0.01)

    def run(metric, read):
        for label, value in zip(y, score, strict=True):
            metric.update(label, value)
        return read(metric)

    ours, answer = best_time(lambda: run(se.Evaluator(window=window), lambda ev: ev.roc_auc))
    theirs, river_answer = best_time(lambda: run(RollingROCAUC(window), lambda m: m.get()))
    truth = roc_auc_score(y[-window:], score[-window:])
    assert abs(answer - truth) < 1e-12
    return [
        "1M updates, one read",
        f"{window:,}",
        f"{ours / rows * 1e6:.2f}",
        f"{theirs / rows * 1e6:.2f}",
        f"{theirs / ours:.1f}x",
        "0.8x",
        f"{abs(answer - truth):.0e}, {abs(river_answer - truth):.0e}",
    ]


def results():
    for window, target in [*AUC_TARGETS.items(), (1_000_000, 5_000)]:
        yield update_then_read("roc_auc", window, 0.01, target)
    for window, prevalence, target in [
        (1_000, 0.01, 5),
        (100_000, 0.01, 150),
        (100_000, 0.5, 40),
        (1_000_000, 0.5, 500),
    ]:
        yield update_then_read("average_precision", window, prevalence, target)
    yield read_once()


if __name__ == "__main__":
    print(f"{machine()}, {kernel_name()} kernel\n")
    print_table(HEADER, results())
