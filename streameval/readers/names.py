"""Which column of a file holds which field.

A column that the user names is matched exactly, or else without regard to case and punctuation,
or by its position, as in @2. Other fields are looked for under their usual names. `guess` then
checks the score and the label against their values. Where two columns fit, the user must choose.

No column that would change ROC-AUC or AP is taken unasked: `weight` may be a parcel's, and `id` a
customer's, whose later rows would count as repeats. A time that no option needs only dates the
alarms and the timeline, so a bad one gets a notice and its row still counts.

>>> usual("label", ["Order_No", "y_prob", "Is Fraud"])
['Is Fraud']
"""

import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from streameval.errors import InputError, Message, keyword, option, show
from streameval.readers.fields import Fields

# Each field's usual names, then those that count only when none of the first is there. The
# dotted ones are SageMaker's.
_USUAL = {
    "score": (
        "score scores y_score y_scores probability probabilities prob proba y_prob y_proba "
        "y_pred_proba y_pred_prob pred_prob pred_proba predict_proba predicted_probability "
        "predicted_prob prediction_score pred_score model_score risk_score fraud_score "
        "anomaly_score fraud_probability fraud_prob logit",
        "prediction predictions y_pred pred preds predicted y_hat p",
    ),
    "label": (
        "label labels y_true target is_fraud class actual truth ground_truth true_label "
        "true_class actual_label actual_class fraud_label tx_fraud y_test groundTruthData.data",
        "y fraud outcome observed",
    ),
    "id": (
        "id transaction_id tx_id txn_id prediction_id event_id eventMetadata.inferenceId",
        "request_id uuid",
    ),
    "time": (
        "time timestamp datetime event_time transaction_time tx_datetime prediction_time ts "
        "eventMetadata.inferenceTime",
        "date created_at transaction_date",
    ),
    "label_time": (
        "label_time label_timestamp label_date labelled_at labeled_at reported_at report_date "
        "chargeback_time chargeback_date",
        "",
    ),
    "amount": ("amount amt transaction_amount transaction_amt tx_amount", ""),
    "weight": (
        "sample_weight sample_weights sampling_weight sampling_weights survey_weight ipw "
        "importance_weight inverse_probability_weight",
        "weight",
    ),
}
_MOST_LISTED = 30


def name_key(name: str) -> str:
    """Return the key by which a name is compared: without case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


_KEYS = {
    name: [set(map(name_key, tier.split())) for tier in tiers] for name, tiers in _USUAL.items()
}


def usual(field: str, names: Sequence[str], tiers: int = 2) -> list[str]:
    """Return the columns that have a usual name for a field.

    Names of the second tier count only if there is none of the first, and not at all with
    `tiers=1`. If no whole name fits, a nested column such as `model.score` counts by its last part.
    """
    for parts in (names, [name.rpartition(".")[2] for name in names]):
        keys = list(map(name_key, parts))
        for tier in _KEYS[field][:tiers]:
            if found := [name for name, key in zip(names, keys, strict=True) if key in tier]:
                return found
    return []


def find_column(field: str, wanted: str, names: Sequence[str]) -> str | None:
    """Return the column that the user means by `wanted`, or None if there is none.

    A position such as @2 is returned as it is if that column has no name of its own. If several
    columns fit, it raises InputError.
    """
    found = [name for name in names if name == wanted]
    if not found and re.fullmatch(r"@[1-9][0-9]{0,5}", wanted):
        name = names[int(wanted[1:]) - 1] if int(wanted[1:]) <= len(names) else None
        return wanted if name == "" or names.count(name) > 1 else name
    found = found or [name for name in names if name_key(name) == name_key(wanted) != ""]
    if len(found) > 1:
        raise no_single(field, found, names)
    return found[0] if found else None


def show_names(names: Sequence[str]) -> str:
    """Return users' names for a message: quoted, and not too many."""
    shown = [show(name, 40) for name in names if name]
    more = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True)
class Request:
    """The columns to read: those that the user named, and the fields to find by a usual name.

    A field that is named "" is left out.
    """

    named: Fields
    needed: Mapping[str, str]  # fields that must be found, each with the end of a sentence on why
    welcome: Collection[str] = ()  # fields that are read if they are found

    def count_known(self, names: Sequence[str]) -> int:
        """Return how many fields a row would name if it were the header."""
        keys = set(map(name_key, names)) - {"fraud", "y", "p"}  # these may well be values
        named = {name_key(name) for name in self.named.columns() if name[0] != "@"} - {""}
        found = sum(bool((first | second) & (keys - named)) for first, second in _KEYS.values())
        return len(keys & named) + found


def no_such_column(field: str, wanted: str, names: Sequence[str]) -> Message:
    """Return the message that a named column is not there, with the closest name that is."""
    close = difflib.get_close_matches(wanted, [name[:200] for name in names], 1)
    hint = f" (did you mean {show(close[0])}?)" if close else ""
    listed = f"{hint}; the columns are {show_names(names)}"
    return Message(f"no column {show(wanted)} for ", keyword(field), listed)


def no_single(field: str, found: Sequence[str], names: Sequence[str], why: str = "") -> InputError:
    """Return the error for a field that fits no column, or several. `why` says what needs it."""
    noun = field.replace("_", " ")
    if len(set(found)) < len(found):
        twins = f"several columns have the same name, {show_names(found)}; choose by position, "
        return InputError(twins, "as in ", option(field, f"@{names.index(found[0]) + 1}"))
    if found:
        choice = f"the {noun} may be any of {show_names(found)}; choose with "
        return InputError(choice, keyword(field))
    return InputError(
        *(f"no column has a usual name for the {noun}", why, "; name it with ", keyword(field)),
        f". The columns are {show_names(names)}",
    )
