"""The threshold slider.

It stops only at true points of the curve, and its numbers are written here. So the page does no
arithmetic, and what it shows is exact for the threshold that it names, unless a hold-out stands for
blocked rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from streameval.metrics.cost import Cost
from streameval.metrics.curve import OperatingPoint, keeping
from streameval.metrics.numeric import finite_or_none
from streameval.render import curves, text, thinning, wording
from streameval.render.style import Json
from streameval.report.report import Report


@dataclass(frozen=True)
class Slider:
    """The slider's stops, from the lowest threshold, which flags everything, to "flag nothing".

    `points` and `thresholds` have an entry for each stop, and a stop is an index into them.
    """

    report: Report
    points: list[OperatingPoint]
    thresholds: list[float]  # as shown: each flags the same rows as its point's, in fewer digits
    presets: dict[str, int]  # the stop of each button

    @classmethod
    def of(cls, report: Report, chosen: float | None = None) -> "Slider":
        """Return the slider for a report, with stops at the threshold in use and at `chosen`.

        A threshold that would split a bin of grouped scores gets its stop just above that bin.
        """
        curve, in_use = report.curve, report.settings.threshold
        current = curve.at_threshold(in_use).threshold  # higher, if it would split a coarse bin
        first_button = (
            "Current" if current == in_use and not report.departs_from_threshold else "Start"
        )
        buttons = {first_button: current, "Cheapest": curve.cheapest().threshold}
        if curves.has_both_classes(curve):
            buttons["Best F1"] = curve.best_f1().threshold
            buttons["1% FPR"] = curve.at_fpr(0.01).threshold
        users_thresholds = [in_use] if chosen is None else [in_use, chosen]
        # A curve's thresholds fall and the slider's rise, so stops count from the curve's end.
        needed = *buttons.values(), *users_thresholds
        indexes = {
            threshold: int((curve.thresholds[1:] >= threshold).sum()) for threshold in needed
        }
        kept = thinning.landmarks(curve, indexes.values())
        stops = {threshold: int((kept > index).sum()) for threshold, index in indexes.items()}
        thinned, shown = keeping(curve, kept), wording.short_thresholds(curve, kept[::-1])
        exact = thinned.thresholds[::-1].tolist()
        for threshold in users_thresholds:
            if curve.at_threshold(threshold).threshold == threshold:
                shown[stops[threshold]] = threshold
        presets = {name: stops[threshold] for name, threshold in buttons.items()}
        return cls(report, list(map(thinned.at_threshold, exact)), shown, presets)

    @property
    def start(self) -> int:
        """The stop at which the slider stands when the page opens."""
        return next(iter(self.presets.values()))

    @property
    def caption(self) -> str:
        """The sentences above the slider, which say why it may differ from the summary."""
        words = "A row is flagged when its score reaches the threshold. "
        how = "the hold-out's estimate of" if wording.is_estimate(self.report) else "exactly"
        words += f"Move it to see {how} what would have happened to all scored rows."
        if wording.threshold_change(self.report):
            words += " The summary differs, as each row there has the threshold of its own time."
        elif self.report.departs_from_threshold:
            words += " This ignores logged decisions and policies, so it differs from the summary."
        if not self.report.curve.is_exact:
            words += " Close scores were grouped to save memory, so it stops only between groups."
        return words

    @property
    def matrix_title(self) -> str:
        estimated = ", estimated from the hold-out" if wording.is_estimate(self.report) else ""
        return f"What happens at this threshold{estimated}"

    @property
    def facts(self) -> dict[str, str]:
        """The label of each readout that is listed under the confusion matrix, by its key."""
        facts = {"fpr": "False positive rate", "f1": "F1"}
        if not math.isnan(self.report.overall.amount_recall):
            facts["amount_recall"] = "Positives' money caught"
        if self.report.settings.cost:
            facts["savings"] = "Savings"
        return facts | {"change": f"{wording.cost_name(self.report)} against current"}

    def readouts(self) -> dict[str, list[str]]:
        """Return each number that the slider changes, as text for every stop."""
        cost, write = self.report.settings.cost or Cost(), wording.cost_writer(self.report)
        now, totals = self.report.overall.total_cost, [point.total_cost for point in self.points]
        if wording.threshold_change(self.report):
            now = self.report.curve.at_threshold(self.report.settings.threshold).total_cost
        changes = [0 if math.isclose(total, now) else total - now for total in totals]
        writers: dict[str, Callable[[float], str]] = {"f1": lambda f1: text.fixed(f1, 3)}
        writers |= dict.fromkeys(("tp", "fp", "fn", "tn"), wording.count_writer(self.report))
        rates = "flag_rate", "recall", "precision", "fpr", "amount_recall"
        writers |= dict.fromkeys(rates, text.percent)
        return {
            "threshold": list(map(text.threshold, self.thresholds)),
            "total_cost": list(map(write, totals)),
            "change": [text.signed(write(change)) for change in changes],
            "savings": [text.percent(cost.savings(point.confusion)) for point in self.points],
        } | {
            name: [writer(getattr(point.confusion, name)) for point in self.points]
            for name, writer in writers.items()
        }

    def data(self) -> Json:
        """Return the JSON that assets/slider.js reads."""
        return {
            "thresholds": [finite_or_none(point.threshold) for point in self.points],
            "presets": [{"stop": stop} for stop in self.presets.values()],
            "text": self.readouts(),
        }
