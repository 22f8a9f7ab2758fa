"""Giving an engine that holds rows another setup, or refusing one that they cannot bear.

The engine's state is read again under the new settings, as `load` would read it. So `check` may
refuse and changes nothing, and `reconfigured` refuses nothing.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streameval.errors import InputError, Message, SettingsChanged, differences, option
from streameval.evaluation.decisions import HIDDEN
from streameval.evaluation.times import NO_TIME
from streameval.monitoring.breakdown.dimensions import VERSION
from streameval.monitoring.breakdown.groups import Group
from streameval.monitoring.changes import Setup, SetupChange
from streameval.monitoring.engine import Engine
from streameval.settings.option import Later
from streameval.settings.table import PRICES, names_that
from streameval.state import to_state

# Two kinds of row are labelled unlike each other if they differ by _UNLIKE, in the share with a
# label or in the distribution of delays. A gap in the delays also needs a p-value under _CHANCE.
_UNLIKE, _CHANCE = 0.15, 0.01
_PRICE_LISTS = ("prices", "threshold_prices")


def check(engine: Engine, new: Setup, lead: str, remedy: str) -> None:
    """Refuse what cannot change. The message begins with `lead`, and ends with `remedy`."""
    old, settings = engine.setup, new.settings
    changed = differences(old.described(), new.described())

    def refuse(names: Collection[str], why: str = "") -> None:
        if refused := {name: pair for name, pair in changed.items() if name in names}:
            raise SettingsChanged(lead, refused, Message(why, "; ", remedy) if why else remedy)

    refuse(changed.keys() - {*names_that(Later.CHANGES, Later.GROWS), "thresholds"})
    if new.models and (unknown := settings.thresholds.keys() - new.models):
        problem = f" names the model {min(unknown)!r}, but the models are {list(new.models)}"
        raise InputError(option("threshold"), problem)
    if not engine.rows:
        return
    if new.models[: len(old.models)] != old.models:
        refuse(["score"], "a model can be added at the end, and a challenger may stay empty")
    ours, theirs = old.segments, new.segments
    if theirs[: len(ours)] != ours:
        refuse(["segment"], "a dimension can be added at the end, and none can be dropped")
    if VERSION in old.dimensions:
        refuse(["model_version"])
    if settings.prices.needs_amount and not _has_amounts(engine):
        refuse(PRICES, "some earlier rows have no amount, which these prices need")
    if gone := engine.counts["silent"] - engine.ledger.unlabelled:
        refuse(["silence"], f"{gone:,} rows with no label are no longer held, to be counted anew")


def change_to(engine: Engine, new: Setup) -> SetupChange:
    """Return the record of a change to a new setup, made after the engine's rows so far."""
    follow = bool(engine.rows) and _labels_follow_flags(engine)
    return SetupChange(0, engine.rows, engine.ledger.newest, engine.setup, new, follow)


def reconfigured(engine: Engine, change: SetupChange) -> Engine:
    """Return an engine with the new setup, which has passed `check`. The old one is used up."""
    old, setup, settings = change.before, change.after, change.after.settings
    state = engine.to_state()
    state["settings"] = to_state(settings)
    state["changes"] = to_state(engine.changes.plus(change).all, tuple[SetupChange, ...])
    state["ledger"] |= {"predictions": [], "waiting_labels": []}
    new = Engine.from_state(state)
    new.take_over(engine)
    if (settings.alarms, settings.reference) != (old.settings.alarms, old.settings.reference):
        new.judging.judge_anew()
    if any(getattr(settings, name) != getattr(old.settings, name) for name in _PRICE_LISTS):
        new.breakdown.reprice()
        if new.trace:
            new.trace.reprice(settings.prices)
    if not new.rows:
        return new
    if (setup.models, setup.dimensions) != (old.models, old.dimensions):
        _widen(new, setup)
    if settings.silence != old.settings.silence:
        _count_silence_anew(new)
    return new


def _labels_follow_flags(engine: Engine) -> bool:
    """Return whether flagged rows are labelled otherwise than passed ones, as under review.

    They are if the two kinds of positive differ in how long their labels took, by a
    Kolmogorov-Smirnov test. Where silence is unknown, they also are if the share of flagged rows
    with a label differs from that of all rows.
    """
    from scipy.stats import ks_2samp

    rows = engine.flush().evidence.settled(engine.ledger.newest).pieces[0].rows
    is_flagged, dated = rows.column("decision") > 0, rows.column("label_time")
    if engine.settings.silence == "unknown" and is_flagged.any():
        shares = (rows.label[is_flagged] >= 0).mean(), engine.row_counts().scored / engine.rows
        if min(shares) < (1 - _UNLIKE) * max(shares):
            return True
    has_age = (rows.label == 1) & (dated != NO_TIME) & (rows.column("time") != NO_TIME)
    ages = [(dated - rows.column("time"))[has_age & side] for side in (is_flagged, ~is_flagged)]
    if min(map(len, ages)) < 2:
        return False
    test = ks_2samp(*ages, method="asymp")
    return bool(test.statistic > _UNLIKE and test.pvalue < _CHANCE)


def _has_amounts(engine: Engine) -> bool:
    """Return whether every row that is scored, or that may yet be, has an amount."""
    if engine.settings.prices.needs_amount:
        return True
    summary = engine.flush().groups[Group()].champion
    if not (summary.totals.has_amounts and summary.interventions.cells.has_amounts):
        return False
    waiting = engine.ledger.unlabelled_rows() if engine.settings.silence == "unknown" else ()
    return not any(np.isnan(rows.column("amount")).any() for rows in waiting)


def _widen(engine: Engine, setup: Setup) -> None:
    """Make room for further models and dimensions, which the earlier rows lack."""
    places = engine.breakdown.widen(setup.models, setup.dimensions)
    engine.judging.widen(places)
    room = len(setup.models), places, len(engine.breakdown.dimensions.all)
    engine.held_out = engine.held_out.widened(*room)
    engine.ledger.widen(*room)


def _count_silence_anew(engine: Engine) -> None:
    """Restate every row that has no label: as a negative, or as not scored."""
    is_negative = engine.settings.silence == "negative"
    for rows in map(engine.changes.decided, engine.ledger.unlabelled_rows()):
        if not len(rows := rows.take(rows.hiding().label != HIDDEN)):
            continue
        negatives = replace(rows, label=np.zeros(len(rows), np.int8))
        engine.recount(*((rows, negatives) if is_negative else (negatives, rows)), None)
        if engine.breakdown.is_due:
            engine.flush()
