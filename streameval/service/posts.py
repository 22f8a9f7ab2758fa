"""The body of a POST as a Delivery."""

import hashlib
import json
from contextlib import suppress

from streameval.readers.limits import MAX_DEPTH, MAX_LINE
from streameval.readers.records import Record, parse_records
from streameval.service.access import Refusal
from streameval.service.intake import Delivery, Intake, Kind

_DIGITS_KEPT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def read_post(intake: Intake, kind: Kind, body: bytes, key: str | None) -> Delivery:
    """A retry is known by its Idempotency-Key or, if its rows name themselves, by its body."""
    try:
        records = _records(body.decode(), intake.spelling.decimal)
    except UnicodeDecodeError as error:
        raise Refusal(400, f"the body is not UTF-8 text, at byte {error.start}") from None
    except ValueError as error:
        raise Refusal(400, str(error)) from None
    if not records:
        return Delivery()
    if kind == "labels":
        for row, record in enumerate(records):
            if problem := intake.lacks_label(record):
                raise Refusal(422, f"row {row}: {problem}", row=row, field=intake.name("label"))
    part, digest = intake.part(kind, records), _digest(kind, body)
    if key:
        return Delivery([part], key=_digest(f"key of {kind}", key.encode()), digest=digest)
    return Delivery([part], key=digest if part.names_itself else None, digest=digest)


def _records(text: str, decimal: str | None) -> list[Record]:
    """Plain records are decoded in one call. The readers take all else, and word the errors."""
    text = text.strip()
    if decimal != "comma" and len(text) <= MAX_LINE:
        array = text if text.startswith("[") else "[" + text.replace("}\n{", "},\n{") + "]"
        with suppress(ValueError, RecursionError):
            records = _DIGITS_KEPT.decode(array)
            is_flat = text.count("{") + text.count("[") < len(records) + MAX_DEPTH
            if is_flat and set(map(type, records)) == {dict}:
                return list(records)
    return parse_records(text)


def _digest(purpose: str, data: bytes) -> bytes:
    return hashlib.sha256(purpose.encode() + b"\n" + data).digest()[:16]
