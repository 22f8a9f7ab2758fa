"""The live page's panel, in words: each feed's silence, refused input, and how to post."""

import json
import shlex
from collections.abc import Iterator
from datetime import timedelta

from streameval.errors import InputError, in_flags
from streameval.render import text, wording
from streameval.render.panel import Panel, Signal, Trouble
from streameval.render.story import Tone
from streameval.report.report import Report
from streameval.service.durable import DurableMonitor
from streameval.service.examples import examples
from streameval.service.ingest import KINDS, Kind
from streameval.service.service import Service

_QUIET_SECONDS = 60  # after which a feed's rows are no longer said to be coming


def panel(
    service: Service, report: Report, of_query: InputError | None, *, needs_token: bool
) -> Panel:
    """Return the panel as it stands now. This may wait for the service's writer.

    `of_query` is the refusal of the page's own query, if there was one.
    """
    troubles = [*_refused(service), *_set_aside(service, report)]
    if of_query:
        lead = "The parameters in this page's address were refused, so none of them is applied:"
        reason = text.sentence(in_flags(of_query.message))
        troubles.insert(0, Trouble("address", "Address not understood", lead, reason))
    signals = [_signal(service, report, kind) for kind in KINDS]
    signals += [Signal(trouble.headline, "caution", f"#{trouble.name}") for trouble in troubles]
    header = '-H "Authorization: Bearer $STREAMEVAL_TOKEN" ' if needs_token else ""
    commands: dict[str, str] = {
        kind: f"{header}-d {shlex.quote(json.dumps(record, ensure_ascii=False))}"
        for kind, record in examples(service.settings).items()
        if not _has_sent(service, report, kind)
    }
    return Panel(signals, troubles, commands)


def is_empty(report: Report) -> bool:
    """Return whether no valid prediction has come yet."""
    return report.rows.read == report.rows.invalid


def _has_sent(service: Service, report: Report, kind: Kind) -> bool:
    """Return whether rows of this kind have ever come.

    The counts are asked too, as a folder of format 1 has rows but no times of arrival.
    """
    rows = report.rows
    if kind == "predictions":
        return not is_empty(report)
    has_labels = rows.labels_read > rows.labels_invalid or rows.scored > rows.assumed_negative
    return has_labels or kind in service.facts.last_arrivals


def _signal(service: Service, report: Report, kind: Kind) -> Signal:
    """Return how long a feed has been silent, in a tone that says whether that matters.

    Labels often come days apart, so only the finding makes their silence a warning.
    """
    noun, silence = kind.removesuffix("s"), service.silence(kind)
    is_stalled = wording.has_finding(report, f"{kind}_stalled")
    if not _has_sent(service, report, kind):
        return Signal(f"No {noun} yet", "alarm" if is_stalled else "plain")
    if kind in service.facts.last_arrivals and silence < _QUIET_SECONDS:
        words = f"Last {noun} {max(silence, 0):.0f} s ago"
        return Signal(words, "caution" if is_stalled else "good")
    tone: Tone = "alarm" if is_stalled else "caution" if kind == "predictions" else "plain"
    return Signal(f"No {noun} for {_length(silence)}", tone)


def _refused(service: Service) -> Iterator[Trouble]:
    """Yield the refused posts that nobody has dismissed yet."""
    if refused := service.kept_refused():
        yield Trouble(
            "refused",
            f"{text.plural(refused.count, 'post')} refused",
            f"Nothing of a refused post is stored. The latest went to {refused.path} "
            f"{_length(service.settings.clock() - refused.time)} ago, "
            f"and got status {refused.status}:",
            refused.reason,
        )


def _set_aside(service: Service, report: Report) -> Iterator[Trouble]:
    """Yield the latest bad record of a pipe or of Kafka, if many or all of them are bad."""
    invalid = report.rows.invalid + report.rows.labels_invalid
    is_telling = is_empty(report) or wording.has_finding(report, "rows_skipped")
    for last in service.ask(DurableMonitor.rejects).result()[-1:] if invalid and is_telling else ():
        yield Trouble(
            "set-aside",
            f"{text.plural(invalid, 'record')} set aside",
            f"GET /v1/rejected lists them. The latest was at {text.name(last.place)}:",
            text.sentence(service.log.hide(last.reason)),
        )


def _length(seconds: float) -> str:
    """Return a length of time in words, rounded down, but to a second at the least."""
    unit = next((unit for unit in (86_400, 3_600, 60) if seconds >= 2 * unit), 1)
    return text.span(timedelta(seconds=max(seconds // unit, 1) * unit))
