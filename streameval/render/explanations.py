"""An Explanation in words and as tables, for an incident or a time that the user asked about.

An Explanation compares the rows since some moment with the earlier ones, scaled to the same number
of rows. What the earlier rows would give is called usual, and the difference is the excess. A slice
is a group of rows, such as "channel app", that holds much of the excess.
"""

import math
from collections.abc import Callable, Iterator, Mapping

from streameval.explain import Explanation, Slice
from streameval.render import text, wording
from streameval.render.tables import TextTable
from streameval.report.report import Report

_MOSTLY_KNOWN = 0.9
_SLICES_NAMED = 3
_BUT_BLOCKED = "The figures leave out the blocked rows."


def sentences(
    report: Report, explanation: Explanation, segment: str = "", opening: str = ""
) -> list[str]:
    """Return sentences on what the change has cost, how much is known yet, and where it is.

    `segment` is words such as " in channel app", if only those rows are explained. `opening` takes
    the place of the first words, which say when it was.
    """
    if explanation.withheld or not (explanation.before and explanation.after):
        return [f"There is no explanation, as {explanation.withheld}."]
    words = f"{opening or _span(report, explanation)} {mistakes(explanation, segment)}"
    write = wording.cost_writer(report)
    if report.settings.cost:
        side = "more" if explanation.excess_cost >= 0 else "less"
        excess = write(abs(explanation.excess_cost))
        words += f" That has cost {excess} {side} than usual{_chance(explanation)}."
    return [
        words,
        *doubts(explanation),
        *_unlabelled(report, explanation),
        *([_BUT_BLOCKED] if wording.has_blocks(report) else []),
        *_where(report, explanation, segment),
    ]


def mistakes(explanation: Explanation, where: str = "") -> str:
    """Return the end of a sentence, which sets the misses and wrong flags against the usual."""
    before, after = explanation.before, explanation.after
    assert before and after
    basis = " at this label age" if explanation.at_equal_label_age else ""
    if not (before.wrong_flags or after.wrong_flags):  # as when blocks hide them
        usual = f"where {_rows(before.missed)} are usual for as many rows{basis}"
        return f"missed {_rows(after.missed)}{where}, {usual}."
    return (
        f"missed {_rows(after.missed)} and wrongly flagged "
        f"{_rows(after.wrong_flags)}{where}, where {_rows(before.missed)} and "
        f"{_rows(before.wrong_flags)} are usual for as many rows{basis}."
    )


def tables(report: Report, explanation: Explanation) -> list[TextTable]:
    """Return a table of the figures before and after and, if there are slices, one of those."""
    before, after = explanation.before, explanation.after
    if not (before and after):
        return []
    cost, write_cost = wording.cost_name(report), _cost_writer(report)
    lines: dict[str, tuple[str, Callable[[float], str]]] = {
        "positives": ("Positives", _rows),
        "missed": ("Missed", _rows),
        "wrong_flags": ("Wrongly flagged", _rows),
        "recall": ("Recall", text.percent),
        "precision": ("Precision", text.percent),
        "total_cost": (cost, write_cost),
    }
    if not (before.wrong_flags or after.wrong_flags):
        del lines["wrong_flags"]
    body = [
        [label, write(getattr(before, figure)), write(getattr(after, figure))]
        for figure, (label, write) in lines.items()
        if not (wording.has_blocks(report) and math.isnan(getattr(after, figure)))
    ]
    start = before.start_time
    earlier = f"from {wording.calendar(report).spoken(start)} on" if start else "before it"
    note = f"Usual: the rows {earlier}, scaled to the {_rows(after.rows)} that came since."
    figures = TextTable("Before and after", ["", "Usual", "Since then"], body, [note])
    figures.notes.extend(wording.basis(report, ()))
    header = ["Slice", "Missed", "Excess missed", "Excess wrong flags", f"Excess {cost.lower()}"]
    slices = TextTable("Where it is", header, [])
    for group in explanation.slices:
        excesses = _rows(group.excess_missed), _rows(group.excess_wrong_flags)
        cells = map(text.signed, [*excesses, write_cost(group.excess_cost)])
        slices.rows.append([place(group), _rows(group.missed), *cells])
    return [figures, slices] if slices.rows else [figures]


def title(report: Report, explanation: Explanation) -> str:
    return f"What changed since {_start(report, explanation)}"


def place(group: Slice | Mapping[str, str]) -> str:
    """Return a slice in words, such as "channel app and country FR"."""
    where = group.where if isinstance(group, Slice) else group
    return " and ".join(f"{text.name(name)} {text.name(value)}" for name, value in where.items())


def _rows(count: float) -> str:
    """Return a weighted count of rows, with a decimal only if it is under 10 and not whole."""
    needs_decimal = abs(count) < 10 and not float(count).is_integer()
    return text.fixed(count, 1 if needs_decimal else 0)


def _cost_writer(report: Report) -> Callable[[float], str]:
    return text.money if report.settings.cost else _rows


def _start(report: Report, explanation: Explanation) -> str:
    if explanation.since is None:
        return "its onset" if explanation.since_row is None else f"row {explanation.since_row:,}"
    has_clock = bool(explanation.since.hour or explanation.since.minute)
    return wording.calendar(report).spoken(explanation.since, with_clock=has_clock)


def _span(report: Report, explanation: Explanation) -> str:
    """Return the start of a sentence on the later rows."""
    start, end = _start(report, explanation), explanation.after and explanation.after.end_time
    if end and report.newest_time and end < report.newest_time:
        return f"From {start} to {wording.calendar(report).spoken(end)} it"
    return f"Since {start} it"


def _chance(explanation: Explanation) -> str:
    low, high = explanation.excess_cost_interval
    return ", which may be chance" if low < 0 < high else ""


def doubts(explanation: Explanation) -> Iterator[str]:
    """Yield the caveats that must go with any statement of the excess cost."""
    if explanation.caveat:
        yield explanation.caveat
    if explanation.known_share < _MOSTLY_KNOWN:
        share = math.ceil(100 * explanation.known_share)
        yield f"At most {share}% of misses are reported so soon, so more is to come."


def _unlabelled(report: Report, explanation: Explanation) -> Iterator[str]:
    """Yield a sentence on how missing or undated labels bear on the comparison."""
    rows = report.rows
    if explanation.at_equal_label_age and rows.unlabelled:
        yield "A flagged row with no label counts as wrongly flagged here, before and since alike."
    if not explanation.at_equal_label_age and (
        rows.labels_read or rows.assumed_negative or rows.unlabelled
    ):
        lacking = "rows" if explanation.since is None else "labels"
        yield f"The {lacking} have no times, so misses that are yet to be reported may hide more."


def _where(report: Report, explanation: Explanation, segment: str) -> list[str]:
    """Return a sentence that names the worst slices, or says that none stands out."""
    write = _cost_writer(report)
    unit = "" if report.settings.cost else f" {wording.cost_name(report).lower()}"
    named = [
        f"{place(group)} ({text.signed(write(group.excess_cost))}{unit})"
        for group in explanation.slices[:_SLICES_NAMED]
    ]
    if named:
        return [f"Clearly worse than usual: {'; '.join(named)}."]
    # The dimension of an explained segment has only one value here, so it cannot be sliced.
    can_be_sliced = len(report.dimensions) > (1 if segment else 0)
    return ["Within these rows, no slice stands out."] if can_be_sliced else []
