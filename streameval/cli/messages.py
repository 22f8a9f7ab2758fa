"""Notices and errors on standard error, in the command line's own terms."""

import re
import sys

_ARGUMENTS = (
    "score|label_time|label|time|id|amount|weight|decision|entity|segment|positive|negative|"
    "threshold|window|half_life|max_bins|max_segments|trace|every|timezone|top_k|silence|"
    "maturity|retention|as_of|false_alarm_every|min_change"
)
_PYTHON = re.compile(
    r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""  # a user's value, which stays as it is
    rf"""|(?<![\w/.-])(?P<name>{_ARGUMENTS})=(?:["']?(?P<value>[\w.]+)(?<!\.)["']?)?(?![\w/-])"""
    r"|(?<![\w/.-])(?P<bare>half_life|max_bins|max_segments|top_k|as_of|false_alarm_every"
    r"|per_day|fraud_rate|label_days|change_day"
    rf"|min_change|label_time)\b(?![./]\w)|^(?P<first>{_ARGUMENTS})(?= ['\d-])"
    rf"|`(?P<quoted>{_ARGUMENTS})`"
    r"|(?P<call>labels_complete_until(?:\(\w*\))?)|the price of (?P<cell>[tf][pn])\b"
)
_REPEATED = re.compile(r"(--[\w -]{1,40}) \(\1\)")  # the library may name both


def in_flags(message: str) -> str:
    """A message from the library, with flags where it names Python arguments.

    >>> in_flags("half_life 'top_k=' is too long; pass silence='negative' or every=")
    "--half-life 'top_k=' is too long; pass --silence negative or --every"
    """

    def respell(match: re.Match[str]) -> str:
        if match["call"]:
            return "--labels-until"
        if match["cell"]:
            return f"--cost-{match['cell']}"
        if name := match["name"] or match["bare"] or match["first"] or match["quoted"]:
            return f"--{name.replace('_', '-')} {match['value'] or ''}".rstrip()
        return match[0]

    return _REPEATED.sub(r"\1", _PYTHON.sub(respell, message))


def say(message: str) -> None:
    """Print a line whose users' text cannot act on the terminal."""
    from streameval.render.text import visible

    print(visible(message), file=sys.stderr)
