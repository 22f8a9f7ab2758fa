"""Which columns a run asks its files for, and why it needs each one."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streameval.errors import Message, keyword, option
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.fields import ROW_NUMBER, Fields
from streameval.readers.names import Request
from streameval.settings.given import Given

if TYPE_CHECKING:
    from streameval.run.job import DailyJob

_WHY_ID = Message(", which joins the labels unless you pass ", option("join", "order"))


def of_predictions(
    given: Given, settings: MonitorSettings, job: "DailyJob | None", *, has_labels: bool
) -> Request:
    """Return the columns to read of the predictions. `has_labels` means labels in other files.

    The score and the label are found by name, and so is any column that an option needs. Of the
    others only the time is taken unasked, and in a daily job the id, by which a row that comes
    again is known. The rest would change the figures. A job's first file settles what is taken.
    """
    named, needed, since = Fields.of(given), {"score": ""}, given.get("since")
    is_joined = has_labels or bool(job and job.labels.fields)
    if is_joined:
        named = replace(named, label=None, label_time=None, id=_id(given, named.id))
        needed["id"] = _WHY_ID
    elif not (job and named.id):  # or else the labels may come in a later run
        later = ", or " + keyword("id") + " if they come in a later run" if job else ""
        needed["label"] = " (labels in another file need " + keyword("labels") + later + ")"
    timed = settings.needing_time or (None if since is None else option("since"))
    if timed := timed or (named.label_time and keyword("label_time")):
        needed["time"] = ", which " + timed + " needs"
    if settings.prices.needs_amount:
        needed["amount"] = ", which the prices need"
    if is_joined:
        return Request(named, needed, ("time",))
    is_settled = job is not None and job.predictions.fields is not None
    uses = settings.as_of, settings.maturity, None if is_settled else since
    is_dated = any(use is not None for use in uses)
    welcome = ("label", "label_time", "time") if is_dated else ("label", "time")
    if job and is_settled:
        return _request(named, needed, welcome, job.fields_left_out())
    return _request(named, needed, (*welcome, "id") if job else welcome)


def of_labels(given: Given, settings: MonitorSettings, job: "DailyJob | None") -> Request:
    """Return the columns to read of the files of labels."""
    own, needed = Fields.of(given), dict[str, str](id=_WHY_ID)
    label_id = _id(given, given.get("label_id") or own.id)
    named = Fields(id=label_id, label=own.label, label_time=own.label_time)
    if given.get("join") == "order":
        needed["label"] = ""
    elif settings.silence != "negative":
        advice = option("silence", "negative")
        needed["label"] = " (if the file lists only positives, pass " + advice + ")"
    if settings.as_of is not None:
        needed["label_time"] = ", which " + option("as_of") + " needs"
    left_out = job.fields_left_out() if job and job.labels.fields else ()
    return _request(named, needed, ("label", "label_time"), left_out)


def _request(
    named: Fields,
    needed: Mapping[str, str],
    welcome: Collection[str],
    left_out: Collection[str] = (),
) -> Request:
    """Return a request that welcomes no field which is named "", or was `left_out` so before."""
    blanks: dict[str, Any] = {field: "" for field in welcome if field in left_out}
    named = replace(named, **blanks)
    return Request(named, needed, [field for field in welcome if getattr(named, field) != ""])


def _id(given: Given, name: str | None) -> str | None:
    return ROW_NUMBER if given.get("join") == "order" else name
