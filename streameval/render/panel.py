"""What the live page says of the service's input, around the report.

The service fills in a `Panel`, and assets/live.html shows it.
"""

from dataclasses import dataclass

from streameval.render.story import Tone


@dataclass(frozen=True)
class Signal:
    """A few words on the service's state, in the bar that stays in view. They may be a link."""

    words: str
    tone: Tone
    link: str = ""


@dataclass(frozen=True)
class Trouble:
    """Input or an address that was refused. The `reason` may quote its sender's text."""

    name: str
    headline: str
    latest: str
    reason: str


@dataclass(frozen=True)
class Panel:
    """All that the live page shows besides the report.

    `examples` has, for each feed that has sent nothing yet, the arguments of a curl command that
    would send it a row.
    """

    signals: list[Signal]
    troubles: list[Trouble]
    examples: dict[str, str]
