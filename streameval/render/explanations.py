"""An Explanation in words and as tables, for an incident or a time that the user asked about."""

import math
from collections.abc import Callable, Iterator

from streameval.explain import Explanation, Slice
from streameval.monitoring.report import Report
from streameval.render import text, wording
from streameval.render.tables import TextTable

_MOSTLY_KNOWN = 0.9
_SLICES_NAMED = 3


def sentences(report: Report, told: Explanation, segment: str = "", opening: str = "") -> list[str]:
    """What the change has cost, how much of that is known yet, and where it is.

    `segment` is such as " in channel app", if only those rows are explained. `opening` takes the
    place of the first words, which say when it was.
    """
    if told.withheld or not (told.before and told.after):
        return [f"There is no explanation, as {told.withheld}."]
    words = f"{opening or _span(report, told)} {mistakes(told, segment)}"
    write = wording.cost_writer(report)
    if report.settings.cost:
        side = "more" if told.excess_cost >= 0 else "less"
        words += f" That has cost {write(abs(told.excess_cost))} {side} than usual{_chance(told)}."
    return [words, *doubts(told), *_unlabelled(report, told), *_where(report, told, segment)]


def mistakes(told: Explanation, where: str = "") -> str:
    """The end of a sentence: the misses and wrong flags, against the usual ones."""
    before, after = told.before, told.after
    assert before and after
    basis = " at this label age" if told.at_equal_label_age else ""
    return (
        f"missed {_rows(after.missed)} and wrongly flagged "
        f"{_rows(after.wrong_flags)}{where}, where {_rows(before.missed)} and "
        f"{_rows(before.wrong_flags)} are usual for as many rows{basis}."
    )


def tables(report: Report, told: Explanation) -> list[TextTable]:
    """The figures before and after, and the slices."""
    if not (told.before and told.after):
        return []
    cost, write = wording.cost_name(report), _cost_writer(report)
    lines = {"positives": "Positives", "missed": "Missed", "wrong_flags": "Wrongly flagged"}
    lines |= {"recall": "Recall", "precision": "Precision", "total_cost": cost}
    writers = {"recall": text.percent, "precision": text.percent, "total_cost": write}
    body = [
        [label, *(writers.get(name, _rows)(getattr(it, name)) for it in (told.before, told.after))]
        for name, label in lines.items()
    ]
    start = told.before.start_time
    earlier = f"from {wording.calendar(report).spoken(start)} on" if start else "before it"
    note = f"Usual: the rows {earlier}, scaled to the {_rows(told.after.rows)} that came since."
    figures = TextTable("Before and after", ["", "Usual", "Since then"], body, [note])
    body = [
        [
            *(place(it), _rows(it.missed), text.signed(_rows(it.excess_missed))),
            *(text.signed(_rows(it.excess_wrong_flags)), text.signed(write(it.excess_cost))),
        ]
        for it in told.slices
    ]
    header = ["Slice", "Missed", "Excess missed", "Excess wrong flags", f"Excess {cost.lower()}"]
    return [figures, *[TextTable("Where it is", header, body)] * bool(body)]


def title(report: Report, told: Explanation) -> str:
    return f"What changed since {_start(report, told)}"


def place(found: Slice) -> str:
    return " and ".join(f"{text.name(name)} {text.name(it)}" for name, it in found.where.items())


def _rows(count: float) -> str:
    """A weight of rows, with a decimal only where that says something."""
    return text.fixed(count, int(abs(count) < 10 and not float(count).is_integer()))


def _cost_writer(report: Report) -> Callable[[float], str]:
    return text.money if report.settings.cost else _rows


def _start(report: Report, told: Explanation) -> str:
    if told.since is None:
        return "its onset" if told.since_row is None else f"row {told.since_row:,}"
    has_clock = bool(told.since.hour or told.since.minute)
    return wording.calendar(report).spoken(told.since, with_clock=has_clock)


def _span(report: Report, told: Explanation) -> str:
    """Return the start of a sentence on the later rows."""
    start, end = _start(report, told), told.after and told.after.end_time
    if end and report.newest_time and end < report.newest_time:
        return f"From {start} to {wording.calendar(report).spoken(end)} it"
    return f"Since {start} it"


def _chance(told: Explanation) -> str:
    low, high = told.excess_cost_interval
    return ", which may be chance" * (low < 0 < high)


def doubts(told: Explanation) -> Iterator[str]:
    """Yield the sentences that no cost should be given without."""
    if told.caveat:
        yield told.caveat
    if told.known_share < _MOSTLY_KNOWN:
        share = math.ceil(100 * told.known_share)
        yield f"At most {share}% of misses are reported so soon, so more is to come."


def _unlabelled(report: Report, told: Explanation) -> Iterator[str]:
    rows = report.rows
    if told.at_equal_label_age and rows.unlabelled:
        yield "A flagged row with no label counts as wrongly flagged here, before and since alike."
    if not told.at_equal_label_age and (
        rows.labels_read or rows.assumed_negative or rows.unlabelled
    ):
        lacking = "rows" if told.since is None else "labels"
        yield f"The {lacking} have no times, so misses that are yet to be reported may hide more."


def _where(report: Report, told: Explanation, segment: str) -> list[str]:
    write, is_priced = _cost_writer(report), bool(report.settings.cost)
    named = [
        f"{place(it)} ({text.signed(write(it.excess_cost))}{'' if is_priced else ' mistakes'})"
        for it in told.slices[:_SLICES_NAMED]
    ]
    if named:
        return [f"Clearly worse than usual: {'; '.join(named)}."]
    return ["Within these rows, no slice stands out."] * (len(report.dimensions) > bool(segment))
