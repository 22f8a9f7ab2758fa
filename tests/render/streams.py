"""Seeded streams and their reports, ordinary and awkward."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

import streameval as se
from streameval.judging.incidents import Incident
from streameval.judging.levels import Level, Measurement, Reference
from streameval.monitoring.reporting.health import alarm_findings
from streameval.report.report import Health
from streameval.report.sentences import note

START = datetime(2025, 3, 3, tzinfo=UTC)
DAY = 86_400
COST = se.Cost(fp=5, fn="amount")

MARKUP = [
    "<b>bold</b> & <a href='#x'>link</a>",
    "</script><!--<script>",
    "[bold red]rich[/] :smile: [/nothing]",
    "{{ 7 * 7 }} %{x} $x^2$",
    "=1+1",
    "\x1b[2Jwiped\nnext\u202e",
    "東京 café",
    "long" * 250,
]


def columns(n=6_000, days=20, share=0.05, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.random(n) < share
    return {
        "score": 1 / (1 + np.exp(4 - 1.5 * rng.normal(size=n) - 4 * label)),
        "label": label,
        "amount": rng.lognormal(4, 1, n).round(2),
        "time": START.timestamp() + np.sort(rng.uniform(0, days * DAY, n)),
    }


def report_of(rows, **settings):
    monitor = se.Monitor(**{"drift": False} | settings)
    monitor.add_predictions(**rows)
    return monitor.report()


def alarm(kind="ranking", day=12, **fields):
    """An alarm raised on a day of `columns()`, about a change two days before."""
    time = START + timedelta(days=day)
    defaults = {"row": 300 * day, "onset_row": 300 * (day - 2), "before": 0.95, "after": 0.8}
    defaults |= {"time": time, "onset_time": time - timedelta(days=2), "message": "Look into it."}
    return se.Alarm(kind=kind, **defaults | {"id": f"{kind}{day}"} | fields)


def level(roc_auc, recall=0.25, **fields):
    """A level whose intervals reach 0.05 to each side."""
    area, caught = (Measurement(value, (value - 0.05, value + 0.05)) for value in (roc_auc, recall))
    return Level(roc_auc=area, recall=caught, **fields)


def incident(*alarms, until=None, **fields):
    """The incident of some alarms, the gravest first, which recovered on the day `until` if any."""
    lead = alarms[0]
    shared = ("id", "kind", "model", "dimension", "segment", "onset_time", "onset_row")
    defaults = {name: getattr(lead, name) for name in shared} | {
        "status": "recovered" if until else "open",
        "end_time": until and START + timedelta(days=until),
        "end_row": until and 300 * until - 1,
        "alarms": tuple(each.id for each in alarms),
        "before": Reference(roc_auc=0.96, recall=0.5),
        "since": level(0.71),
    }
    return Incident(**defaults | fields)


def with_alarms(report, alarms, *incidents):
    """The report with other alarms and incidents, and the finding that those give."""
    incident_of = {id: each.id for each in incidents for id in each.alarms}
    alarms = tuple(replace(each, incident=incident_of.get(each.id)) for each in alarms)
    others = (finding for finding in report.health.findings if finding.kind != "alarm")
    health = Health.of([*alarm_findings(alarms), *others], report.health.could_miss)
    return replace(report, alarms=alarms, incidents=incidents, health=health)


def broken_rows(app="app", days=40, first_bad_day=28):
    """Columns of a model that stops seeing the positives of one channel, which is named `app`."""
    rows = columns(500 * days, days, share=0.1)
    rng = np.random.default_rng(2)
    channel = rng.choice([app, "shop", "web"], len(rows["score"]))
    is_unseen = (channel == app) & (rows["time"] >= START.timestamp() + first_bad_day * DAY)
    blind = 1 / (1 + np.exp(4 - 1.5 * rng.normal(size=len(channel))))
    score = np.where(is_unseen, blind, rows["score"])
    return rows | {"score": score, "channel": channel, "id": np.arange(len(score))}


def mistaken(rows, among=True):
    """The ids, as text, of the rows that a threshold of 0.5 gets wrong."""
    return list(map(str, rows["id"][((rows["score"] >= 0.5) != rows["label"]) & among]))


def full_rows():
    rows = columns()
    rng = np.random.default_rng(1)
    segment = rng.choice(["atm", "shop", "web"], len(rows["score"]))
    noise = rng.random(len(segment)) * 0.2
    rows["score"] = np.where(segment == "web", noise, rows["score"])
    return rows | {"segment": segment, "score": {"old": rows["score"], "new": columns()["score"]}}


@cache
def full():
    """Every part of a report: prices, a window, periods, segments, a challenger and alarms."""
    settings = {"cost": COST, "window": "5d", "every": "1d", "maturity": "4d", "top_k": 10}
    monitor = se.Monitor(**settings, trace=500, drift=False)
    monitor.add_predictions(**full_rows())
    monitor.labels_complete_until(START + timedelta(days=20))
    over, lead, joined = alarm("cost", 6, active=False), alarm(), alarm("scores", 13)
    shift = alarm("prevalence", 3, active=False)
    status = {"ranking": "alarm", "cost": "watching", "scores": "not enough data"}
    return with_alarms(
        replace(monitor.report(), drift_status=status),
        [shift, over, lead, joined],
        incident(over, until=7),
        incident(lead, joined),
    )


def notes_of(sentences):
    return tuple(note("reading", notice=sentence) for sentence in sentences)


@cache
def marked_up():
    rows = columns(2_000)
    rows["score"] = {name: rows["score"] ** (1 + i) for i, name in enumerate(MARKUP)}
    report = report_of(rows | {"segment": MARKUP * 250}, every="2d")
    return with_names(replace(report, notes=notes_of(MARKUP)), MARKUP)


def with_names(report, names):
    """The report with an incident for each name, whose every text is that name."""
    alarms = [
        alarm(id=f"a{at}", dimension=name, segment=name, model=name, message=name)
        for at, name in enumerate(names)
    ]
    return with_alarms(report, alarms, *map(incident, alarms))


def _scored(change, **settings):
    rows = columns(1_500)
    return report_of(rows | {"score": change(rows["score"])}, **settings)


AWKWARD = {
    "empty": lambda: se.Monitor(window=100, cost=COST).report(),
    "one row": lambda: report_of({"score": [0.3], "label": [1]}),
    "no positives": lambda: report_of(columns(500, share=0), cost=COST, window=50),
    "no negatives": lambda: report_of(columns(500, share=1), every="5d"),
    "no labels": lambda: report_of({"score": [0.3, 0.6], "id": ["a", "b"]}),
    "no times": lambda: report_of(columns(1_500) | {"time": None}, every=100, half_life=300),
    "seconds": lambda: report_of(columns(1_500) | {"time": np.arange(1_500) * 100.0}),
    "logits": lambda: _scored(lambda p: np.log(p / (1 - p)), threshold=0),
    "constant": lambda: _scored(lambda p: 0 * p + 0.3),
    "two values": lambda: _scored(np.round),
    "tiny": lambda: _scored(lambda p: p * 1e-300),
    "near one": lambda: _scored(lambda p: 1 - (1 - p) ** 9 * 1e-3),
    "neighbours": lambda: _scored(lambda p: np.where(p > 0.1, np.nextafter(0.3, 1), 0.3)),
    "huge": lambda: _scored(lambda p: (2 * p - 1) * 1.7e308),
    "heavy tail": lambda: _scored(lambda p: (p / (1 - p)) ** 3),
    "upside down": lambda: _scored(lambda p: 1 - p),
    "coarse": lambda: _scored(lambda p: p, max_bins=32, cost=COST),
    "benefit": lambda: _scored(lambda p: p, cost=se.Cost(tp="-2*amount", fn=0), threshold=np.inf),
}
