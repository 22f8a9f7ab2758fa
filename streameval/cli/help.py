"""What `--help` prints: an example first, and then the options by topic, with no Python types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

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


class _Help:
    """The layout of a help page. Typer's own shows each option's Python type."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        name = ctx.info_name if ctx.parent else "streameval"
        with formatter.section("Example"):
            formatter.write("".join(f"  {line}\n" for line in EXAMPLES[name]))
        commands = getattr(self, "commands", {}).items()
        topics = {"Commands": [(name, command.help.split("\n")[0]) for name, command in commands]}
        for parameter in self.get_params(ctx):
            if parameter.name not in _UNLISTED.get(name, ()):
                topic, line = _line(parameter)
                topics.setdefault(topic, []).append(line)
        for topic in sorted(filter(topics.get, topics), key=_TOPICS.index):
            with formatter.section(topic):
                formatter.write_dl(topics[topic])


def _line(parameter: Any) -> tuple[str, tuple[str, str]]:
    """Return the topic of a flag or an argument, and the two columns of its line."""
    if parameter.param_type_name != "option":
        return "Arguments", (parameter.metavar or "", parameter.help)
    usage = f"{', '.join(sorted(parameter.opts))} {parameter.metavar or ''}".strip()
    words = f"{parameter.help} Required." if parameter.required else parameter.help
    return getattr(parameter, "rich_help_panel", None) or "Options", (usage, words)


class Command(_Help, TyperCommand):
    """A command with that help page."""


class Program(_Help, TyperGroup):
    """The program itself, with that help page."""
