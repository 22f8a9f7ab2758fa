"""Notification: the words that tell a person of an incident or a finding."""

import math
import re
from dataclasses import dataclass

from streameval.errors import in_flags
from streameval.judging import kind_named
from streameval.judging.incidents import Incident
from streameval.render import explanations, incidents, text, wording
from streameval.report.report import Finding, Report

_LONGEST_TITLE, _LONGEST_BODY = 150, 850  # together under PagerDuty's 1,024 characters

# Apprise escapes a body for HTML and Markdown, but not a title, and it passes on Slack's <!channel>
# and Discord's @everyone on purpose. So signs that can act are swapped for their full-width forms.
_ACTIVE = re.compile(r"[@<>\[\]*`~|&#\\]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z_]+:)|(?<=www)\.")
_TO_FULL_WIDTH = 0xFEE0

_STATUSES = {  # of an incident: Apprise's type, the title's words, and the first sentence's
    "open": ("failure", "incident", "is open"),
    "recovered": ("success", "incident recovered", "has recovered"),
    "accepted": ("info", "incident accepted", "was accepted, by a person or by new settings"),
}


@dataclass(frozen=True)
class Notification:
    """One message. `subject` is an incident's id or a finding's kind, and `type` is Apprise's."""

    subject: str
    type: str  # "failure" or "warning" at a start; "success" or "info" at an end
    title: str
    body: str

    @property
    def is_end(self) -> bool:
        return self.type in ("success", "info")


def of_incident(report: Report, incident: Incident, source: str, status: str) -> Notification:
    """Return the message that an incident has a status. `source` is the name of the state."""
    what = kind_named(incident.kind).headline(True, wording.cost_name(report))
    what += incidents.segment(incident)
    if incident.model is not None:
        what += f" for model {text.name(incident.model)}"
    kind, title, state = _STATUSES[status]
    onset = wording.moment(report, incident.onset_row, incident.onset_time)
    words = [f"Incident {incident.id} {state}.", f"{what} from about {onset}.", *_levels(incident)]
    if incident.explanation:
        words += explanations.sentences(report, incident.explanation)
    return _worded(incident.id, kind, f"{source}: {title}: {what}", words)


def _levels(incident: Incident) -> list[str]:
    """Return a sentence for each figure that is known both before the incident and during it."""
    before, since = incident.before, incident.since
    estimated = "an estimated " if since.is_estimate else ""
    figures = (
        ("ROC-AUC", before.roc_auc, since.roc_auc.value, "{:.3f}".format),
        ("Recall", before.recall, since.recall.value, text.percent),
    )
    return [
        f"{name} went from {write(old)} to {estimated}{write(new)}."
        for name, old, new, write in figures
        if not (math.isnan(old) or math.isnan(new))
    ]


def of_finding(finding: Finding, source: str) -> Notification:
    """Return the message that a finding has started."""
    kind = "failure" if finding.status == "failing" else "warning"
    title = f"{source}: {finding.status}: {finding.kind}"
    return _worded(finding.kind, kind, title, [in_flags(finding.message)])


def of_passing(subject: str, source: str, report: Report) -> Notification:
    """Return the end of any other subject. It claims no recovery, as worse may have taken over."""
    words = [f"The report no longer has {subject}. Its health is now: {report.health.status}."]
    return _worded(subject, "info", f"{source}: ended: {subject}", words)


def inert(words: str) -> str:
    """Return the text in a form that no chat or mail program takes for markup or a mention.

    >>> ascii(inert("<!here> card_not_present"))
    "'\\\\uff1c!here\\\\uff1e card_not_present'"
    """
    return _ACTIVE.sub(lambda sign: chr(ord(sign[0]) + _TO_FULL_WIDTH), text.visible(words))


def _worded(subject: str, kind: str, title: str, sentences: list[str]) -> Notification:
    """Return a message whose title and body are short enough, and safe, for any receiver."""
    title = text.shortened(title, _LONGEST_TITLE)
    body = text.shortened(" ".join(sentences), _LONGEST_BODY)
    return Notification(subject, kind, inert(title), inert(body))
