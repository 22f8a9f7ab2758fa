"""The options that say what to evaluate and how, for every command that takes rows."""

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

from streameval.errors import OptionError
from streameval.evaluation.settings import MAX_BINS
from streameval.metrics.cost import Cost
from streameval.readers.fields import FIELDS, Fields, Spelling

if TYPE_CHECKING:
    from streameval.monitoring.monitor import Monitor


def option(panel: str, metavar: str | None, text: str, *flags: str, **more: Any) -> Any:
    return Option(
        *flags, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more
    )


_column = partial(option, "Columns", "COLUMN")
_values = partial(option, "Values")
_flagging = partial(option, "Threshold and prices")
_price = partial(_flagging, "PRICE")
_views = partial(option, "Windows and periods")
_late = partial(option, "Late labels")
_alarms = partial(option, "Alarms")
_SPAN = "N|DURATION"

Text = str | None
Texts = list[str] | None
Notify = Annotated[
    Texts, _alarms("URL", "Tell this Apprise URL of incidents. Repeats. Or set STREAMEVAL_NOTIFY.")
]
Reset = Annotated[
    Texts, Option(metavar="OPTION", help="Put a stored option back to its default. Repeats.")
]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags that `evaluate` and `monitor` share, one for each field (see `with_groups`)."""

    score: Annotated[Texts, _column("The model's score. Repeat for challengers.")] = None
    label: Annotated[Text, _column("The true class.")] = None
    time: Annotated[Text, _column("When the prediction was made; '' for none.")] = None
    id: Annotated[Text, _column("What joins a label to its prediction.")] = None
    amount: Annotated[Text, _column("The money at stake.")] = None
    weight: Annotated[Text, _column("How many rows each one stands for.")] = None
    decision: Annotated[
        Texts, _column("Whether it was flagged; MODEL=COLUMN for a challenger. Repeats.")
    ] = None
    entity: Annotated[Text, _column("The card or account, for intervals and --top-k.")] = None
    segment: Annotated[
        Texts, _column("Report each value apart; amount:50,200 cuts into bands. Repeats.")
    ] = None
    model_version: Annotated[Text, _column("Which deployment scored the row.")] = None
    predicted_class: Annotated[Text, _column("The score is the confidence in this class.")] = None

    positive: Annotated[Texts, _values("VALUE", "A label of the positive class. Repeats.")] = None
    negative: Annotated[Texts, _values("VALUE", "A label of the negative class. Repeats.")] = None
    time_format: Annotated[
        Text, _values("FORMAT", "day-first, month-first, s, ms, us, ns, excel, or as for strptime.")
    ] = None
    timezone: Annotated[
        str, _values("ZONE", "For periods and for times without one. Default: UTC.")
    ] = "UTC"
    decimal: Annotated[
        Literal["point", "comma"] | None, _values("point|comma", "The decimal mark.")
    ] = None
    id_format: Annotated[
        Literal["text", "number"], _values("text|number", "As numbers, 03 is 3. Default: text.")
    ] = "text"

    threshold: Annotated[
        Texts, _flagging("SCORE", "Flag from this score up, or MODEL=SCORE. Default: 0.5. Repeats.")
    ] = None
    at: Annotated[
        Texts,
        _flagging("RULE", "Also at fpr=0.005, recall=0.8, alert-rate=0.01, cheapest. Repeats."),
    ] = None
    cost_fp: Annotated[Text, _price("Of a false alarm: 5, or 5+0.02*amount. Default: 1.")] = None
    cost_fn: Annotated[Text, _price("Of a missed positive: amount, say. Default: 1.")] = None
    cost_tp: Annotated[Text, _price("Of a caught positive. Default: 0.")] = None
    cost_tn: Annotated[Text, _price("Of a passed negative. Default: 0.")] = None

    window: Annotated[Text, _views(_SPAN, "Also report the newest rows: 50000, or 7d.")] = None
    half_life: Annotated[Text, _views(_SPAN, "The same, but with old rows fading.")] = None
    trace: Annotated[int | None, _views("N", "Record the running figures every N rows.")] = None
    every: Annotated[Text, _views(_SPAN, "Report each period: 1d, 1mo, 100000 rows, auto.")] = None
    top_k: Annotated[int | None, _views("K", "Precision of each period's K top scores.")] = None
    max_bins: Annotated[Text, _views("N|none", "Distinct scores kept exactly.")] = None
    max_segments: Annotated[
        int, _views("N", "Further segments are reported together. Default: 100.")
    ] = 100

    label_time: Annotated[Text, _late("COLUMN", "When the label became known.")] = None
    silence: Annotated[
        Literal["unknown", "negative"],
        _late("unknown|negative", "What a missing label means. Default: unknown."),
    ] = "unknown"
    maturity: Annotated[Text, _late("DURATION", "How long labels take to be complete.")] = None
    retention: Annotated[Text, _late("DURATION", "How long a row can still change.")] = None

    false_alarm_every: Annotated[
        float | None, _alarms("N", "Rows between false alarms, on average, at the least.")
    ] = None
    min_change: Annotated[
        Texts, _alarms("KIND=X", "The least change worth an alarm: ranking=0.05. Repeats.")
    ] = None
    reference: Annotated[
        Text, _alarms("START/END", "When the model was as it should be; '' for the default.")
    ] = None
    no_drift: Annotated[bool, _alarms(None, "Raise no alarms.", "--no-drift")] = False

    def named(self) -> Fields:
        """The columns that were named."""
        return Fields.named(**{field: getattr(self, field) for field in FIELDS})

    def spelling(self) -> Spelling:
        return Spelling(
            positive=tuple(self.positive or ()),
            negative=tuple(self.negative or ()),
            time_format=self.time_format,
            timezone=self.timezone,
            decimal=self.decimal,
            id_format=self.id_format,
        )

    def cost(self) -> Cost | None:
        prices = {cell: getattr(self, f"cost_{cell}") for cell in ("fp", "fn", "tp", "tn")}
        given = {cell: price for cell, price in prices.items() if price is not None}
        return Cost(**given) if given else None

    def monitor(self, **changes: Any) -> "Monitor":
        """A new Monitor. It has no label values, as the readers hand it 1 and 0."""
        from streameval.batch import given_reference
        from streameval.monitoring.monitor import Monitor

        reference = given_reference(self.reference, self.spelling())
        return Monitor(**self.arguments() | {"reference": reference} | changes)

    def arguments(self) -> dict[str, Any]:
        """The arguments of Monitor."""
        same = ("at", "window", "half_life", "trace", "every", "top_k", "max_segments")
        late = ("timezone", "silence", "maturity", "retention", "reference")
        arguments = {name: getattr(self, name) for name in same + late}
        arguments |= {"cost": self.cost(), "max_bins": self._max_bins(), "drift": self._drift()}
        arguments["threshold"] = {
            model if equals else None: _number(score, "threshold")
            for model, equals, score in (text.rpartition("=") for text in self.threshold or ())
        }
        return arguments

    def _max_bins(self) -> float | None:
        if self.max_bins is None:
            return MAX_BINS
        return None if self.max_bins.lower() == "none" else _number(self.max_bins, "max_bins")

    def _drift(self) -> Any:
        from streameval.judging import DriftDetector

        settings: dict[str, Any] = {}
        if self.false_alarm_every is not None:
            settings["false_alarm_every"] = self.false_alarm_every
        for text in self.min_change or ():
            kind, equals, change = text.partition("=")
            if not equals:
                raise OptionError("min_change", text, "must be KIND=X, as in ranking=0.05")
            settings.setdefault("min_change", {})[kind.strip()] = _number(change, "min_change")
        return False if self.no_drift else DriftDetector(**settings)


def given_in(context: Context) -> dict[str, Any]:
    """Return the options that a flag or the file of `--config` gave, with their values."""
    return {
        name: value
        for name, value in context.params.items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }


def notify_urls(given: Texts) -> list[str]:
    """Those of `--notify`, and then those that the environment keeps off the command line."""
    return [*(given or ()), *os.environ.get("STREAMEVAL_NOTIFY", "").split()]


def _number(text: str, name: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise OptionError(name, text, "is not a number") from None
