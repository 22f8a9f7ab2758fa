"""Notification: the words that tell a person of an alarm or a finding."""

import re
from dataclasses import dataclass

from streameval.errors import in_flags
from streameval.judging import Alarm, kind_named
from streameval.monitoring.report import Finding, Report
from streameval.render import explanations, text, wording

_LONGEST_TITLE, _LONGEST_BODY = 150, 850  # together under PagerDuty's 1,024 characters

# Apprise escapes a body for HTML and Markdown, but not a title, and it passes on Slack's <!channel>
# and Discord's @everyone on purpose. So signs that can act are swapped for their full-width forms.
_ACTIVE = re.compile(r"[@<>\[\]*`~|&#\\]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z_]+:)|(?<=www)\.")
_TO_FULL_WIDTH = 0xFEE0

_ENDINGS = {
    "recovery": "The figure has recovered.",
    "new level": "The figure has not recovered, but has held long enough to be the new norm.",
    "further change": "The figure has moved further, and a new alarm has taken over.",
    "new version": "Another version of the model was deployed.",
    "new settings": "The settings were changed, so what is usual is learned afresh.",
}


@dataclass(frozen=True)
class Notification:
    """One message. `subject` is an alarm's id or a finding's kind, and `type` is Apprise's."""

    subject: str
    type: str  # "failure" or "warning" at a start; "success" or "info" at an end
    title: str
    body: str

    @property
    def is_end(self) -> bool:
        return self.type in ("success", "info")


def of_alarm(report: Report, alarm: Alarm, source: str, *, has_ended: bool) -> Notification:
    """`source` is the name of the state, which tells one monitor from another."""
    what = kind_named(alarm.kind).headline(alarm.after > alarm.before, wording.cost_name(report))
    what += "" if alarm.segment is None else f" in segment {text.name(alarm.segment)}"
    what += "" if alarm.model is None else f" for model {text.name(alarm.model)}"
    words = [f"Alarm {alarm.id}.", alarm.message]
    if alarm.explanation:
        words += explanations.sentences(report, alarm.explanation)
    if not has_ended:
        return _worded(alarm.id, "failure", f"{source}: alarm: {what}", words)
    words[1:2] = [_ENDINGS.get(alarm.ended_by or "", "It has ended."), f"It was: {alarm.message}"]
    kind = "success" if alarm.ended_by == "recovery" else "info"
    return _worded(alarm.id, kind, f"{source}: alarm ended: {what}", words)


def of_finding(finding: Finding, source: str) -> Notification:
    kind = "failure" if finding.status == "failing" else "warning"
    title = f"{source}: {finding.status}: {finding.kind}"
    return _worded(finding.kind, kind, title, [in_flags(finding.message)])


def of_passing(subject: str, source: str, report: Report) -> Notification:
    """For a finding, or an alarm, that the report no longer has."""
    words = [f"The report no longer has {subject}. Its health is now: {report.health.status}."]
    return _worded(subject, "success", f"{source}: ended: {subject}", words)


def inert(words: str) -> str:
    """Text that no chat or mail program takes for markup or a mention.

    >>> ascii(inert("<!here> card_not_present"))
    "'\\\\uff1c!here\\\\uff1e card_not_present'"
    """
    return _ACTIVE.sub(lambda sign: chr(ord(sign[0]) + _TO_FULL_WIDTH), text.visible(words))


def _worded(subject: str, kind: str, title: str, words: list[str]) -> Notification:
    title, body = (
        text.shortened(title, _LONGEST_TITLE),
        text.shortened(" ".join(words), _LONGEST_BODY),
    )
    return Notification(subject, kind, inert(title), inert(body))
