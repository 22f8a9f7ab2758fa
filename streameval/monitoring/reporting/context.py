"""Context: what a caller knows about a report and the monitor does not."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from streameval.evaluation.times import Span
from streameval.report.report import Finding
from streameval.report.results import Results
from streameval.report.sentences import Note


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a daily job, the service, a backtest or another caller hands in for a report.

    `revise` returns the results with the caller's own figures in them, such as the cost of a
    backtest's reviews. The health is judged on what it returns.
    """

    every: Span | None = None  # the periods are joined into ones of this length
    revise: Callable[[Results], Results] | None = None
    first_notes: Sequence[Note] = ()  # these come before the monitor's own notes
    notes: Sequence[Note] = ()  # and these after them
    stall: Finding | None = None  # the predictions have stalled, by the caller's own clock
    findings: Sequence[Finding] = ()  # these follow the monitor's own of the same status
    omitted: Collection[str] = ()  # the kinds of the monitor's notes and findings that do not apply
    lacks_blocked_rows: bool = False  # they were left out, and nothing stands for them
    is_settled_merge: bool = False  # the merged parts had stopped waiting for each other's labels
