"""Click's classes, with the help that `--help` prints: an example, and the options by topic."""

from typing import Any

import click

EXAMPLES = {
    "streameval": ["streameval demo", "streameval evaluate predictions.csv --html report.html"],
    "demo": ["streameval demo --html demo.html"],
    "evaluate": [
        "streameval evaluate predictions.csv",
        "streameval evaluate predictions.csv --labels labels.csv --silence negative \\",
        "    --maturity 30d --cost-fn amount --cost-fp 5 --html report.html",
    ],
    "backtest": [
        "streameval backtest predictions.csv --policies policies.toml \\",
        "    --cost-fn amount --cost-fp 5",
    ],
    "simulate": ["streameval simulate sim --days 60 --per-day 2000 --scenario takeover"],
    "monitor": ["streameval monitor --state state --silence negative --maturity 30d"],
    "backup": ["streameval backup state backups/monday"],
    "merge": ["streameval merge east.state west.state --html report.html"],
}
# A command takes these flags only so that it can say why it refuses them.
_UNLISTED = {"backtest": ("window", "half_life", "trace", "save")}
_TOPICS = (
    "Commands", "Arguments", "Policies", "Service", "Kafka", "Columns", "Values",
    "Threshold and prices", "Windows and periods", "Late labels", "Alarms", "Files", "Output",
    "Daily job", "Options",
)  # fmt: skip


class Flag(click.Option):
    """An option that is named after its parameter, and is listed under a topic."""

    def __init__(self, name: str, repeats: bool, topic: str | None, **terms: Any) -> None:
        flag, self.topic = "--" + name.replace("_", "-"), topic
        super().__init__([flag], multiple=repeats, is_flag=terms["type"] is bool or None, **terms)


class Argument(click.Argument):
    """An argument with a `text` for the help page."""

    def __init__(self, name: str, repeats: bool, text: str, metavar: str, **terms: Any) -> None:
        self.text, self.word = text, metavar
        usage = metavar if terms.get("required") else f"[{metavar}]"
        if repeats:
            terms |= {"nargs": -1}
            usage += "..."
        super().__init__([name], metavar=usage, **terms)


class Command(click.Command):
    """A command with that help page."""

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        name = self.name or ""
        with formatter.section("Example"):
            formatter.write("".join(f"  {line}\n" for line in EXAMPLES[name]))
        topics = {"Commands": self.summaries(ctx)}
        for parameter in self.get_params(ctx):
            if parameter.name not in _UNLISTED.get(name, ()):
                topic, line = _line(parameter)
                topics.setdefault(topic, []).append(line)
        for topic in sorted(filter(topics.get, topics), key=_TOPICS.index):
            with formatter.section(topic):
                formatter.write_dl(topics[topic])

    def summaries(self, ctx: click.Context) -> list[tuple[str, str]]:
        """Return the name and the first line of each command beneath this one."""
        return []


def _line(parameter: Any) -> tuple[str, tuple[str, str]]:
    """Return the topic of a flag or an argument, and the two columns of its line."""
    if isinstance(parameter, Argument):
        return "Arguments", (parameter.word, parameter.text)
    usage = f"{', '.join(sorted(parameter.opts))} {parameter.metavar or ''}".strip()
    words = f"{parameter.help} Required." if parameter.required else parameter.help
    return getattr(parameter, "topic", None) or "Options", (usage, words)
