"""The Prometheus metrics. A label's values are fixed, or name models, segments or incidents."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from streameval.evaluation.figures import NUMBERS
from streameval.evaluation.snapshot import OF_THE_PASSED, Snapshot
from streameval.judging import KINDS, Alarm, kind_named
from streameval.judging.incidents import Incident
from streameval.judging.judge import Names
from streameval.judging.levels import Level, Reference
from streameval.nowcast import FIGURES, TrackRecord
from streameval.report.report import STATUS_OF_KIND, STATUSES, Report
from streameval.service.durable import DurableMonitor
from streameval.service.ingest import KINDS as FEEDS
from streameval.service.service import Service

if TYPE_CHECKING:
    from prometheus_client import Metric

TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PREDICTIONS_LEFT_OUT = ("invalid", "repeated", "too_late")
_LABELS_LEFT_OUT = ("invalid", "orphaned", "too_late")
_STATUSES = (400, 401, 403, 404, 408, 409, 413, 415, 422, 429, 507)

Samples = Iterable[tuple[dict[str, str], float]]


def of_report(report: Report) -> bytes:
    """Return the gauges that a report gives, in Prometheus's text format."""
    parts = _health, _levels, _incidents, _quality, _nowcast, _alarms, _held_rows, _clocks
    return _exposition([family for part in parts for family in part(report)])


def of_parts(service: Service, report: Report) -> bytes:
    """Return the ROC-AUC and recall of each model's and segment's recent and last mature rows."""
    levels = service.ask(DurableMonitor.newest_levels).result()
    champion, families = next(iter(report.models), ""), []
    for is_mature, prefix, rows in (
        (False, "recent", "the newest rows, with the labels so far"),
        (True, "last_mature", "the newest rows whose labels are all in"),
    ):
        for figure in ("roc_auc", "recall"):
            samples = [
                (_names(names, champion) | estimate, value)
                for (names, is_of_mature), level in levels.items()
                if is_of_mature == is_mature
                for estimate, value in _with_interval(getattr(level, figure))
            ]
            text = f"For each model and segment, the {figure} of {rows}, and its 95% interval."
            families.append(_gauge(f"{prefix}_{figure}", text, samples))
    return _exposition(families)


def counters_of(service: Service, report: Report) -> bytes:
    """Return the report's counts as counters, which add up their rises.

    A count may fall, as when a label that was too late turns out to be for an id used again.
    Prometheus would take that for a restart, and all that is left for new. Call this only as the
    `show` of `Service.present`, so that the counts come in order.
    """
    families = list(_counts(report))
    samples = [sample for family in families for sample in family.samples]
    counts = {_series(sample): int(sample.value) for sample in samples}
    totals = service.ask(DurableMonitor.tally, counts).result()
    for family in families:
        family.samples = [old._replace(value=totals[_series(old)]) for old in family.samples]
    return _exposition(families)


def _series(sample: Any) -> str:
    """Return the name under which a counter is stored. Saved states depend on it."""
    return " ".join([sample.name, *sample.labels.values()])


def of_service(service: Service, counts: Counter[str], queued: int) -> bytes:
    """Return the metrics that no report holds.

    `counts` are the service's totals over all its runs.
    """
    from prometheus_client import ProcessCollector

    arrivals = service.facts.last_arrivals
    last: Samples = [({"kind": kind}, arrivals.get(kind, math.nan)) for kind in FEEDS]
    silence: Samples = [({"kind": kind}, service.silence(kind)) for kind in FEEDS]
    newest = max(arrivals.values(), default=math.nan)
    refused = [({"status": str(status)}, counts[f"refused {status}"]) for status in _STATUSES]
    troubles = {
        "storage_errors": "Writes that failed, as on a full disk.",
        "notification_errors": "Tries at sending a notification that failed.",
        "kafka_errors": "Errors that the Kafka client reported.",
        "kafka_missed_messages": "Messages that Kafka deleted before they were read.",
        "kafka_resets": "Times that a topic was made anew, or a log lost its end.",
    }
    return _exposition([
        _counter("refused_requests", "Posts that were refused, and changed nothing.", refused),
        *(_counter(name, text, [({}, counts[name])]) for name, text in troubles.items()),
        _one("kafka_lag_messages", "Messages not stored yet.", service.kafka_lag),
        _one("queued_requests", "Posts that are waiting for their answer.", queued),
        _one("last_row_timestamp_seconds", "When a row last came.", newest),
        _gauge("last_arrival_timestamp_seconds", "When a valid row of this kind last came.", last),
        _gauge("feed_silence_seconds", "Time since then, or else since the first start.", silence),
        *ProcessCollector(registry=None).collect(),
    ])  # fmt: skip


def _health(report: Report) -> Iterator["Metric"]:
    statuses = [({"status": str(status)}, status == report.health.status) for status in STATUSES]
    yield _gauge("health", "1 for the report's health status, and 0 for the others.", statuses)
    found = {finding.kind for finding in report.health.findings}
    samples = [
        ({"kind": kind, "status": status}, kind in found) for kind, status in STATUS_OF_KIND.items()
    ]
    yield _gauge("health_finding", "1 while the report has this finding.", samples)
    text = "The largest fall in ROC-AUC from the reference that the newest rows do not rule out."
    yield _one("could_miss", text, report.health.could_miss)


def _levels(report: Report) -> Iterator["Metric"]:
    now, reference = report.now or Level(), report.reference or Reference()
    for name in ("roc_auc", "recall"):
        text = f"The {name} of the newest rows, and its 95% interval."
        yield _gauge(f"now_{name}", text, _with_interval(getattr(now, name)))
        text = f"The {name} of the model when it is as it should be."
        yield _one(f"reference_{name}", text, getattr(reference, name))
    text = "1 if the newest rows' labels are still coming, so that their figures are estimates."
    yield _one("now_is_estimate", text, float(now.is_estimate))


def _with_interval(figure: Any) -> Samples:
    values = zip(("value", "low", "high"), (figure.value, *figure.interval), strict=True)
    return [({"estimate": name}, value) for name, value in values]


def _incidents(report: Report) -> Iterator["Metric"]:
    costs, seen = [], []
    for incident in report.incidents:
        if incident.status == "open":
            labels, told = {"id": incident.id} | _place(report, incident), incident.explanation
            costs.append((labels, told.excess_cost if told else math.nan))
            seen.append((labels, float(incident.acknowledged)))
    yield _one("open_incidents", "Incidents that are neither recovered nor accepted.", len(costs))
    yield _gauge("incident_excess_cost", "What an open incident has cost so far.", costs)
    yield _gauge("incident_acknowledged", "1 once an open incident is acknowledged.", seen)


def _place(report: Report, subject: Alarm | Incident) -> dict[str, str]:
    """Return the labels that say what an alarm or an incident is about."""
    champion = next(iter(report.models), "") if kind_named(subject.kind).per_model else ""
    return {"kind": subject.kind} | _names(subject, champion)


def _names(subject: Alarm | Incident | Names, champion: str) -> dict[str, str]:
    return {
        "model": subject.model or champion,
        "dimension": subject.dimension or "",
        "segment": subject.segment or "",
    }


def _quality(report: Report) -> Iterator["Metric"]:
    mature = [period for period in report.periods if period.status == "mature"]
    views: dict[str, Snapshot | None] = {
        "overall": report.overall,
        "window": report.window,
        "mature": report.mature,
        "last_period": report.periods[-1].snapshot if report.periods else None,
        "last_mature_period": mature[-1].snapshot if mature else None,
    }
    models = {name: model.snapshot for name, model in report.models.items()}
    for name, figure in Snapshot.FIGURES.items():
        if figure.format not in NUMBERS:
            continue
        metric = figure.metric or name
        yield _gauge(metric, figure.help, _samples(name, "view", views))
        if figure.metric_by_part:
            for label, parts in (("model", models), ("segment", report.segments)):
                text = f"For each {label}: {figure.help}"
                yield _gauge(f"{label}_{metric}", text, _samples(name, label, parts))
    if report.hidden:
        text = "Rows that a block, or the hold-out, keeps out of the measured figures."
        yield _gauge("blocked_rows", text, _samples("blocked", "view", views))
        text = "1 if a hold-out stands for the blocked rows, so that the figures are estimates."
        yield _gauge("is_estimate", text, _samples("is_estimate", "view", views))
        passed = {name: view and view.measured for name, view in views.items()}
        for name in OF_THE_PASSED:
            figure = Snapshot.FIGURES[name]
            text = f"Among the rows that the model let through: {figure.help}"
            yield _gauge(f"passed_{figure.metric or name}", text, _samples(name, "view", passed))


def _nowcast(report: Report) -> Iterator["Metric"]:
    if not (nowcast := report.nowcast):
        return
    for name in FIGURES:
        estimate, metric = getattr(nowcast, name), name.removeprefix("total_")
        text = f"Estimate of the recent span's final {metric}, and its 95% interval."
        yield _gauge(f"nowcast_{metric}", text, _with_interval(estimate))
        readings = [({"rows": "recent"}, estimate.so_far)]
        readings.append(({"rows": "usual"}, estimate.usual_at_this_age))
        text = f"The recent span's {metric} so far, and earlier rows' at the same label age."
        yield _gauge(f"same_age_{metric}", text, readings)
    record = nowcast.track_record or TrackRecord()
    for name, text, value in (
        ("known_share", "Share of the recent span's positives known so far.", nowcast.known_share),
        ("withheld", "1 while there is no nowcast; the report says why.", bool(nowcast.withheld)),
        ("projected_decay", "1 while ROC-AUC is heading for a real fall.", nowcast.projected_decay),
        ("track_record_cases", "Earlier spans that were nowcast again.", record.cases),
        ("track_record_coverage", "Share of their ROC-AUC intervals that held.", record.coverage),
        ("track_record_roc_auc_error", "Their mean absolute error.", record.roc_auc_error),
    ):
        yield _one(f"nowcast_{name}", text, float(value))


def _samples(figure: str, label: str, snapshots: Mapping[str, Snapshot | None]) -> Samples:
    return [({label: name}, getattr(view, figure)) for name, view in snapshots.items() if view]


def _alarms(report: Report) -> Iterator["Metric"]:
    active = Counter(alarm.kind for alarm in report.alarms if alarm.active)
    yield _gauge(
        "active_alarms", "Alarms not ended.", [({"kind": kind}, active[kind]) for kind in KINDS]
    )
    # Only the newest alarm in one place can be active.
    newest = {tuple(_place(report, alarm).items()): alarm for alarm in report.alarms}
    places = [(dict(place), alarm) for place, alarm in newest.items()]
    text = "1 while an alarm is active for this model and segment."
    yield _gauge("alarm_active", text, [(place, alarm.active) for place, alarm in places])
    seen = [(place, alarm.active and alarm.acknowledged) for place, alarm in places]
    yield _gauge("alarm_acknowledged", "1 while that alarm is active and acknowledged.", seen)


def _counts(report: Report) -> Iterator["Metric"]:
    raised = Counter(alarm.kind for alarm in report.alarms)
    yield _counter("alarms", "Alarms raised.", [({"kind": kind}, raised[kind]) for kind in KINDS])
    rows = report.rows.to_dict()
    read, rejected = [], []
    for kind, prefix, reasons in (
        ("predictions", "", _PREDICTIONS_LEFT_OUT),
        ("labels", "labels_", _LABELS_LEFT_OUT),
    ):
        read.append(({"kind": kind}, rows[f"{prefix}read"]))
        rejected += [({"kind": kind, "reason": why}, rows[prefix + why]) for why in reasons]
    yield _counter("rows", "Rows read, the rejected among them.", read)
    yield _counter("rejected_rows", "Rows that count in no figure.", rejected)
    yield _counter("late_rows", "Rows too old for the window.", [({}, rows["late"])])


def _held_rows(report: Report) -> Iterator["Metric"]:
    yield _one("pending_rows", "Predictions that have no label yet.", report.rows.pending)
    yield _one("waiting_labels", "Labels that have no prediction yet.", report.rows.labels_waiting)


def _clocks(report: Report) -> Iterator["Metric"]:
    newest, labels = _seconds(report.newest_time), _seconds(report.label_clock)
    first = _seconds(report.periods[0].end_time if report.periods else None)
    lag = max(newest - (labels if report.label_clock else first), 0.0)  # NaN stays NaN
    yield _one("newest_prediction_timestamp_seconds", "Time of the newest prediction.", newest)
    yield _one("label_clock_timestamp_seconds", "Labels are taken as complete until then.", labels)
    yield _one("label_lag_seconds", "How far the labels are behind the predictions.", lag)


def _seconds(moment: datetime | None) -> float:
    return math.nan if moment is None else moment.timestamp()


def _one(name: str, text: str, value: float) -> "Metric":
    """Return a gauge that has one value and no labels."""
    return _gauge(name, text, [({}, value)])


def _gauge(name: str, text: str, samples: Samples) -> "Metric":
    return _family(name, text, "gauge", "", samples)


def _counter(name: str, text: str, samples: Samples) -> "Metric":
    return _family(name, text, "counter", "_total", samples)


def _family(name: str, text: str, kind: str, suffix: str, samples: Samples) -> "Metric":
    from prometheus_client import Metric

    family = Metric(f"streameval_{name}", text, kind)
    for labels, value in samples:
        family.add_sample(family.name + suffix, labels, float(value))
    return family


def _exposition(families: "list[Metric]") -> bytes:
    """Return the metrics that have samples, in Prometheus's text format."""
    from prometheus_client import generate_latest

    collector: Any = SimpleNamespace(collect=lambda: (each for each in families if each.samples))
    return generate_latest(collector)
