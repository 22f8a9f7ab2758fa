"""Signs in a finished report that the wrong column or class was read.

Some mistakes give valid rows and wrong figures: a predicted class read as the score, the
probability of the other class, or one segment spelled in two ways. No single row shows them, but
the report does.
"""

from collections import defaultdict
from collections.abc import Iterable

from streameval.errors import keyword, show
from streameval.readers.names import name_key, show_names
from streameval.report.report import Report

_SOME_ROWS = 30  # fewer may all score over 0.5 by chance
_MOST_LOOKALIKES = 3


def doubts_about(report: Report) -> list[str]:
    """Return a warning for each sign, with the option that would mend the cause."""
    findings = report.health.findings
    doubts: list[str] = [
        finding.message for finding in findings if finding.kind == "label_is_prediction"
    ]
    for name, model in report.models.items():
        figures, scores = model.snapshot, model.curve.thresholds[1:]  # distinct, highest first
        if len(scores) == 2 and figures.is_exact and figures.n > 2:
            doubts.append(
                f"the score {show(name)} holds only two values. If it is a predicted class, "
                "ROC-AUC and AP understate the model; name its probability with " + keyword("score")
            )
        if figures.n >= _SOME_ROWS and len(scores) > 2 and 0.5 <= scores[-1] < scores[0] <= 1:
            doubts.append(
                f"the score {show(name)} is never under 0.5. If it is the confidence in a "
                "predicted class, name that column with " + keyword("predicted_class")
            )
        if figures.roc_auc < 0.4 and not figures.roc_auc_interval[1] >= 0.5:  # which may be NaN
            doubts.append(
                f"the score {show(name)} has ROC-AUC {figures.roc_auc:.3f}, far below 0.5. Higher "
                "must mean positive: check whose probability it is, and " + keyword("positive")
            )
    return doubts + _lookalikes(report.segments)[:_MOST_LOOKALIKES]


def _lookalikes(segments: Iterable[str]) -> list[str]:
    """Return a warning for each set of words that differ only in letter case and punctuation."""
    by_key = defaultdict(list)
    for name in segments:
        by_key[name_key(name)].append(name)
    return [
        f"the segments {show_names(names)} look alike, but are counted apart"
        for key, names in by_key.items()
        if len(names) > 1 and key.isalpha()
    ]
