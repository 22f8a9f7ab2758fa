"""Report: the results of a Monitor, its health, and the notes that say how far to trust them.

Every output is rendered from a Report alone.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from streameval.errors import in_flags
from streameval.evaluation.snapshot import Record, plain
from streameval.report import flat
from streameval.report.results import Results
from streameval.report.sentences import FINDINGS, Note, note

JSON_FORMAT = 1

Status = Literal["ok", "unknown", "warning", "failing"]
STATUSES: tuple[Status, ...] = ("ok", "unknown", "warning", "failing")  # the worst last

# Every kind of finding. It is a warning unless it is named here.
STATUS_OF_KIND: dict[str, Status] = {case.partition(".")[0]: "warning" for case in FINDINGS}
STATUS_OF_KIND.update(alarm="failing", no_better_than_chance="failing", not_enough_data="unknown")


@dataclass(frozen=True, eq=False)
class Finding(Record):
    """One thing that is wrong, or in doubt. Its message names the cause and a next step."""

    kind: str
    status: Status
    message: Note

    @classmethod
    def of(cls, case: str, **figures: Any) -> Self:
        """Return the finding for a key of `sentences.py`, such as "rows_skipped.invalid"."""
        kind = case.partition(".")[0]
        return cls(kind, STATUS_OF_KIND[kind], note(case, **figures))


@dataclass(frozen=True, eq=False)
class Health(Record):
    """Whether the model is all right: the worst status of the findings, which come worst first.

    `could_miss` is the largest fall in ROC-AUC from the reference that the newest rows do not rule
    out. It is NaN until there is a reference.
    """

    status: Status = "unknown"
    findings: tuple[Finding, ...] = ()
    could_miss: float = math.nan

    @classmethod
    def of(cls, findings: Iterable[Finding], could_miss: float = math.nan) -> Self:
        """Return the health that the findings come to. Those of one status keep their order."""
        ranked = sorted(findings, key=lambda finding: -STATUSES.index(finding.status))
        return cls(ranked[0].status if ranked else "ok", tuple(ranked), could_miss)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Results):
    """Everything a Monitor knows at one moment: its `Results`, its `health` and its `notes`.

    Each note is a string that says how to read the figures, and has a `kind` and `figures` too.
    """

    health: Health = Health()
    notes: tuple[Note, ...] = ()
    # Draws the report in a notebook. It is handed in, as `render` builds on this module.
    display: "Callable[[Report], str] | None" = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain JSON data, with None for what is undefined."""
        parts = {"format": JSON_FORMAT, "health": self.health} | vars(self)
        del parts["curve"], parts["mature_curve"], parts["stability"], parts["display"]
        parts["calibration"] = self.curve.calibration()
        parts["mature_calibration"] = self.mature_curve and self.mature_curve.calibration()
        parts["gains"] = self.gains
        return {name: plain(value) for name, value in parts.items()}

    def to_frame(self, table: str = "periods") -> Any:
        """Return one part as a pandas table.

        It is "periods", "segments", "versions", "models", "incidents", "alarms", "trace", "gains",
        "vintages" or "calibration". The last is of the mature rows, if there are any.
        """
        return flat.frame(self.to_dict(), table, self.settings.timezone)

    def metrics(self) -> dict[str, float]:
        """Return the figures that are defined, by name, as `mlflow.log_metrics` takes them.

        Those of all rows have plain names, such as "roc_auc", "tp" and "roc_auc_interval_low". The
        others begin with "now.", "reference.", "window.", "mature." or, with several models,
        "models.NAME.", where punctuation in the name becomes "_". "open_incidents" and
        "active_alarms" are counts.
        """
        return flat.metrics(self.to_dict())

    def _repr_html_(self) -> str | None:
        return self.display(self) if self.display else None

    def __repr__(self) -> str:
        return (
            f"Report(health={self.health.status!r}, n={self.overall.n}, "
            f"roc_auc={self.overall.roc_auc:.6g}, "
            f"average_precision={self.overall.average_precision:.6g}, "
            f"periods={len(self.periods)}, segments={len(self.segments)}, "
            f"alarms={len(self.alarms)})"
        )


def worded_in_flags(report: Report, wording: Callable[[str], str] = in_flags) -> Report:
    """Return a copy whose notes and findings spell their options as the command line does."""
    findings = tuple(
        replace(finding, message=finding.message.reworded(wording))
        for finding in report.health.findings
    )
    notes = tuple(note.reworded(wording) for note in report.notes)
    return replace(report, health=replace(report.health, findings=findings), notes=notes)
