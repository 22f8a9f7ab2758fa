"""Policy: which rows to block, which to review, and how often to fit those choices again.

A Policy only describes, and checks its arguments when it is made; `decisions` carries it out. The
library takes policies in a dict by name, and the command reads them from a TOML file.
"""

import math
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

from streameval.errors import InputError, InputTypeError, OptionError, UserError, show
from streameval.evaluation.times import Duration, Span, as_period
from streameval.metrics.rules import as_rule, fixed_threshold

EXPECTED_COST = "expected-cost"

Scorer = Callable[[Any], Any]
"""From a pandas table of rows to their scores."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A way to decide each row of a backtest: block it, review it or allow it.

    - `block`: a threshold rule, such as 0.9, "fpr=0.01" or "cheapest". Or "expected-cost", which
      takes the score as a probability and blocks where that is cheaper at the row's own amount.
    - `review`: a threshold rule. A row that reaches it, and is not blocked, goes to review. It
      costs `review_cost`, and is decided rightly.
    - `capacity`: the most reviews in a period, such as "200/1d". They go in order of arrival, and
      the rest are allowed.
    - `retune`: how often the rules are fitted again, from the rows that are mature by then. Until
      its first fit, a rule that is not a number stands at the run's threshold.
    - `score`: the name of a column. Or a function that is called at each retune with a pandas
      table of the mature rows and their "label", and returns a function that scores such a table.

    A fit uses every row that is mature by then, with its label as it stood then, and needs both
    classes. A label with no time counts as known once its row is mature. A row takes as much of the
    capacity as it weighs.

    A score function needs the log as one data frame, and its scorer sees neither labels nor their
    times. The scorer gets the rows in batches, so it must score each row by itself. Until its first
    fit, the run's score and threshold decide. The rules are fitted to its scores of the rows that
    it was trained on, which an overfitted model gets too right.

    >>> Policy(block=0.9, review=0.3, capacity="200/1d", review_cost=2).reviews_per_period()[0]
    200.0
    """

    block: float | str
    review: float | str | None = None
    capacity: str | None = None
    review_cost: float = 0
    retune: Duration | None = None
    score: str | Callable[[Any], Scorer] | None = None

    def __post_init__(self) -> None:
        """Refuse arguments that are of the wrong kind, or that make no sense together."""
        if not (self.score is None or isinstance(self.score, str) or callable(self.score)):
            raise InputTypeError(
                f"score must be the name of a column, or a function, not {show(self.score)}"
            )
        price: Any = self.review_cost
        if not (isinstance(price, Real) and 0 <= float(price) < math.inf):
            raise OptionError("review_cost", price, "is not a number of 0 or more")
        if self.review is None and (self.capacity is not None or price):
            raise InputError("capacity and review_cost serve review, which was not given")
        self.reviews_per_period()  # which refuses a bad capacity
        block, review = (rule and fixed_threshold(rule) for rule in self.rules())
        if isinstance(block, float) and isinstance(review, float) and review >= block:
            raise InputError(f"review {review} must be under block {block}, or no row is reviewed")
        if self.is_fitted and self.interval() is None:
            raise InputError(
                "a rule that is not a number, or a score function, is fitted on earlier rows; "
                "say how often with retune, such as '7d'"
            )
        if not self.is_fitted and self.retune is not None:
            raise InputError("retune has nothing to fit; give a rule such as 'cheapest'")

    def rules(self) -> tuple[str | None, str | None]:
        """Return the threshold rules for blocking and for review, each None if it has none."""
        block = None if self.block == EXPECTED_COST else as_rule(self.block, "block")
        return block, None if self.review is None else as_rule(self.review, "review")

    @property
    def is_fitted(self) -> bool:
        """Whether it learns anything from labels."""
        has_rule_to_fit = any(fixed_threshold(rule) is None for rule in self.rules() if rule)
        return callable(self.score) or has_rule_to_fit

    def interval(self) -> Span | None:
        """Return the time between fits, or None if it is never fitted."""
        return None if self.retune is None else _duration(self.retune, "retune")

    def reviews_per_period(self) -> tuple[float, Span | None]:
        """Return the capacity as a number and a period; infinity and None if it has none."""
        if self.capacity is None:
            return math.inf, None
        if not (parts := re.fullmatch(r" *([0-9]{1,15}) */ *(.+)", str(self.capacity))):
            raise OptionError("capacity", self.capacity, "must be reviews/period, as in '200/1d'")
        return float(parts[1]), _duration(parts[2], "capacity")


def _duration(value: Any, name: str) -> Span:
    span = as_period(value, name)
    if not span.timed:
        raise OptionError(name, value, "is not a duration, such as '1d', '7d' or '1mo'")
    return span


def as_policies(given: Any) -> dict[str, Policy]:
    """Return the user's policies by name, or refuse them. A lone one is named "policy"."""
    if isinstance(given, Policy):
        return {"policy": given}
    if not (
        isinstance(given, Mapping) and all(isinstance(value, Policy) for value in given.values())
    ):
        raise InputTypeError(f"policies must be {{name: Policy(...)}}, not {show(given)}")
    named = {str(name): policy for name, policy in given.items()}
    if not named or len(named) < len(given):
        raise InputError("give one policy or more, each with a name of its own")
    return named


def read_policies(path: Path) -> dict[str, Policy]:
    """Return the policies of a TOML file, which has a table of Policy's arguments for each."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"{path} needs a table for each policy: [today], and under it block = 0.5")
    policies, keys = {}, [field.name for field in fields(Policy)]
    for name, table in tables.items():
        where = f"{path}, policy {show(name)}: "
        if unknown := table.keys() - keys:
            raise InputError(where, f"{show(min(unknown))} is not one of {', '.join(keys)}")
        if "block" not in table:
            raise InputError(where, "block is missing; write, say, block = 0.5")
        try:
            policies[name] = Policy(**table)
        except UserError as error:
            raise InputError(where, str(error)) from None  # as text, so no key is spelled as a flag
    return policies
