"""Panel: what the live page says of the service's input, around the report."""

from dataclasses import dataclass

from streameval.render.story import Tone


@dataclass(frozen=True)
class Signal:
    """A few words in the bar that stays in view."""

    words: str
    tone: Tone
    link: str = ""


@dataclass(frozen=True)
class Trouble:
    """Input that was not stored. The `reason` may quote its sender's text."""

    name: str
    headline: str
    latest: str
    reason: str
    tone: Tone


@dataclass(frozen=True)
class Panel:
    """`examples` has, for each feed that has sent nothing yet, the arguments of a curl command."""

    signals: list[Signal]
    troubles: list[Trouble]
    examples: dict[str, str]
