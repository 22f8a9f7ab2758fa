"""Who pays whom, when and how much: honest traffic, and bursts of fraud on compromised cards.

Times are days since the start. Each row carries signals that are standard normal for honest
payments, and that fraud pushes upwards in proportion to how blatant its burst is.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streameval.simulate.columns import Array, Columns, interleave, take
from streameval.simulate.scenarios import Scenario

CHANNELS = np.array(["in_store", "online", "app", "atm"])
_APP = 2
_HONEST_CHANNELS = (0.50, 0.27, 0.15, 0.08)
_FRAUD_CHANNELS = (0.22, 0.50, 0.18, 0.10)
_BLATANCY_BY_CHANNEL = np.array([0.9, 1.08, 1.0, 0.8])
_SIGNAL_SHIFTS = {"spend": 1.0, "distance": 1.7, "device": 2.7, "login": 1.0}
_NEW_PATTERN_LOGIN_SHIFT = 4.0
_TAKEOVER_SPEND_SHIFT = 0.8

_BY_WEEKDAY = np.array([0.92, 0.94, 0.97, 1.02, 1.17, 1.20, 0.78])  # Monday first
_HONEST_SWING, _FRAUD_SWING = 0.85, 0.35  # thieves sleep less, so nights are riskier
_BUSIEST_HOUR = 15

_MEAN_BURST = 3.0
_MEAN_GAP_DAYS = 1.5 / 24
_WARM_UP_DAYS = 2  # bursts begun before the start, so that the first hours are like any others
_MERCHANTS_PER_CHANNEL = 500
_MIN_CARDS = 100


@dataclass(frozen=True)
class Population:
    """Cards and merchants, each with its popularity and its usual size of payment (a log)."""

    card_share: Array
    card_level: Array
    merchant_share: Array
    merchant_level: Array

    @classmethod
    def draw(cls, rng: Generator, per_day: float) -> "Population":
        cards = max(_MIN_CARDS, round(2 * per_day))
        activity = rng.lognormal(0, 0.7, cards)
        popularity = 1 / np.arange(10, 10 + _MERCHANTS_PER_CHANNEL)
        return cls(
            card_share=activity / activity.sum(),
            card_level=rng.normal(3.3, 0.45, cards),
            merchant_share=popularity / popularity.sum(),
            merchant_level=rng.normal(0, 0.45, len(CHANNELS) * _MERCHANTS_PER_CHANNEL),
        )


def draw_traffic(
    rng: Generator,
    *,
    days: float,
    per_day: float,
    fraud_rate: float,
    start_weekday: float,
    scenario: Scenario,
) -> Columns:
    """Return all payments in time order. A scenario changes none of those that come before it."""
    people_rng, honest_rng, fraud_rng, wave_rng = rng.spawn(4)
    people = Population.draw(people_rng, per_day)
    bursts = per_day * fraud_rate / _MEAN_BURST

    honest_days = _arrivals(
        honest_rng, per_day * (1 - fraud_rate), days, start_weekday, _HONEST_SWING
    )
    fraud_days = _arrivals(fraud_rng, bursts, days, start_weekday, _FRAUD_SWING)
    parts = [
        _honest(honest_rng, people, honest_days),
        _fraud(fraud_rng, people, fraud_days, scenario),
    ]
    if scenario.extra_fraud:
        extra = _arrivals(wave_rng, bursts * scenario.strength, days, start_weekday, _FRAUD_SWING)
        wave = _fraud(wave_rng, people, extra, scenario, is_takeover=scenario.name == "takeover")
        parts.append(take(wave, scenario.is_in_force(wave["day"])))
    if scenario.extra_honest:
        extra = scenario.first_day + _arrivals(
            wave_rng,
            per_day * (1 - fraud_rate) * scenario.extra_honest,
            scenario.last_day - scenario.first_day,
            start_weekday + scenario.first_day,
            _HONEST_SWING,
        )
        parts.append(_honest(wave_rng, people, extra[scenario.is_in_force(extra)]))

    rows = interleave(parts, by="day")
    rows = take(rows, slice(*np.searchsorted(rows["day"], [0, days])))
    rows["hours_since_last"] = _hours_since_last(rows["card"], rows["day"])
    return rows


def _arrivals(
    rng: Generator, per_day: float, days: float, start_weekday: float, swing: float
) -> Array:
    """Return sorted Poisson times, with a daily and weekly rhythm and some luck from day to day.

    `swing` is how far the rate rises above its mean at the busiest hour, as a share of the mean.
    """
    hours = np.arange(-24 * _WARM_UP_DAYS, math.ceil(24 * days))
    clock = start_weekday + (hours + 0.5) / 24
    daily = 1 + swing * np.cos(2 * np.pi * (clock - _BUSIEST_HOUR / 24))
    weekly = _BY_WEEKDAY[np.floor(clock).astype(int) % 7]
    luck = rng.gamma(400, 1 / 400, len(hours) // 24 + 1).repeat(24)[: len(hours)]
    hour = hours.repeat(rng.poisson(per_day / 24 * daily * weekly * luck))
    return np.sort(hour + rng.random(len(hour))) / 24


def _honest(rng: Generator, people: Population, day: Array) -> Columns:
    card = rng.choice(len(people.card_share), len(day), p=people.card_share)
    channel = rng.choice(len(CHANNELS), len(day), p=_HONEST_CHANNELS)
    rows = _payments(rng, people, day, card, channel, dict.fromkeys(_SIGNAL_SHIFTS, 0.0))
    return {**rows, "fraud": np.zeros(len(day), dtype=bool)}


def _fraud(
    rng: Generator,
    people: Population,
    first_day: Array,
    scenario: Scenario,
    is_takeover: bool = False,
) -> Columns:
    """Return a burst of payments from each `first_day`, sharing a card, a channel and a manner."""
    bursts = len(first_day)
    size = rng.geometric(1 / _MEAN_BURST, bursts)
    elapsed = rng.exponential(_MEAN_GAP_DAYS, size.sum()).cumsum()
    day = first_day.repeat(size) + elapsed - elapsed[size.cumsum() - size].repeat(size)

    card = rng.choice(len(people.card_share), bursts, p=people.card_share).repeat(size)
    channel = rng.choice(len(CHANNELS), bursts, p=_FRAUD_CHANNELS).repeat(size)
    blatancy = 2 * rng.beta(2.5, 2.5, bursts).repeat(size) * _BLATANCY_BY_CHANNEL[channel]

    # The new pattern takes over accounts in the app, and shows in the login signal alone.
    is_new = (rng.random(bursts).repeat(size) < scenario.effect("new-pattern", day)) | is_takeover
    channel[is_new] = _APP
    blatancy[is_new] = 0
    shifts = {name: shift * blatancy for name, shift in _SIGNAL_SHIFTS.items()}
    shifts["login"][is_new] = _NEW_PATTERN_LOGIN_SHIFT
    if is_takeover:  # which takes larger sums too
        shifts["spend"] += _TAKEOVER_SPEND_SHIFT

    rows = _payments(rng, people, day, card, channel, dict(shifts))
    return {**rows, "fraud": np.ones(len(day), dtype=bool)}


def _payments(
    rng: Generator,
    people: Population,
    day: Array,
    card: Array,
    channel: Array,
    shifts: dict[str, Array | float],
) -> Columns:
    """Return a payment at each `day`, with a merchant, an amount, and signals moved by `shifts`."""
    size = len(day)
    signals = {name: rng.standard_normal(size) + shift for name, shift in shifts.items()}
    rank = rng.choice(_MERCHANTS_PER_CHANNEL, size, p=people.merchant_share)
    merchant = channel * _MERCHANTS_PER_CHANNEL + rank
    usual = people.card_level[card] + people.merchant_level[merchant]
    return {
        "day": day,
        "card": card,
        "merchant": merchant,
        "channel": channel,
        "amount": np.exp(usual + 0.8 * signals["spend"]).round(2).clip(0.01),
        "noise": rng.standard_normal(size),
        **signals,
    }


def _hours_since_last(card: Array, day: Array) -> Array:
    """Return the hours since each card's previous payment, up to 6."""
    order = np.argsort(card, kind="stable")
    gaps = 24 * np.diff(day[order], prepend=0)
    gaps[np.diff(card[order], prepend=-1) != 0] = np.inf
    hours = np.empty(len(day))
    hours[order] = np.minimum(gaps, 6)
    return hours
