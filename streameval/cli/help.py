"""What `--help` prints: an example first, and then the options by topic, with no Python types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from streameval.evaluation.settings import MAX_BINS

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


class _Help:
    """The layout of a help page. Typer's own shows each option's Python type."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        name = ctx.info_name if ctx.parent else "streameval"
        with formatter.section("Example"):
            formatter.write("".join(f"  {line}\n" for line in EXAMPLES[name]))
        commands = getattr(self, "commands", {})
        topics = {"Commands": [(key, it.help.split("\n")[0]) for key, it in commands.items()]}
        for it in self.get_params(ctx):
            is_option = it.param_type_name == "option"
            topic = getattr(it, "rich_help_panel", None) or (
                "Options" if is_option else "Arguments"
            )
            flags = [", ".join(it.opts)] * is_option + [it.metavar] * bool(it.metavar)
            words = it.help + " Required." * (is_option and it.required)
            if it.name == "max_bins" and name != "monitor":  # which states its own
                words += f" Default: {MAX_BINS}."
            topics.setdefault(topic, []).append((" ".join(flags), words))
        for topic in sorted(filter(topics.get, topics), key=lambda it: it == "Options"):
            with formatter.section(topic):
                formatter.write_dl(topics[topic])


class Command(_Help, TyperCommand):
    """A command with that help page."""


class Group(_Help, TyperGroup):
    """The program itself, with that help page."""
