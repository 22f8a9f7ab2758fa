"""Example records, with the fields that a service's options ask for."""

from datetime import datetime
from typing import Any

from streameval.evaluation.times import as_zone
from streameval.readers.fields import TIME_FIELDS
from streameval.readers.records import Record
from streameval.service.ingest import Kind
from streameval.service.settings import ServiceSettings

_VALUES = {"id": "example", "score": 0.9, "amount": 250, "weight": 1, "decision": 1, "holdout": 0}


def examples(settings: ServiceSettings) -> dict[Kind, Record]:
    """Return an example of a prediction and of its label.

    Without ids there is no feed of labels, so the prediction brings its own.
    """
    reader, cost = settings.reader, settings.counting.cost
    fields, spelling = reader.fields, reader.spelling
    now = datetime.fromtimestamp(settings.clock() // 60 * 60, as_zone(spelling.timezone))
    pattern = spelling.time_format or ""
    values: dict[str, Any] = _VALUES.copy()
    values |= dict.fromkeys(
        TIME_FIELDS, now.strftime(pattern) if "%" in pattern else now.isoformat()
    )
    values |= dict.fromkeys(("label", "predicted_class"), (*spelling.positive, 1)[0])

    def record(pairs: list[tuple[str, str]]) -> Record:
        return {
            name: values.get(field, 1 if fields.is_numeric(field, name) else "example")
            for field, name in pairs
            if name
        }

    id, label = ([(field, reader.name(field))] for field in ("id", "label"))
    prediction = id + fields.pairs()
    if cost and cost.needs_amount:
        prediction.append(("amount", reader.name("amount")))
    if not reader.name("id"):
        return {"predictions": record(prediction + label)}
    label += [pair for pair in prediction if pair[0] == "label_time"]
    prediction = [pair for pair in prediction if pair not in label]
    return {"predictions": record(prediction), "labels": record(id + label)}
