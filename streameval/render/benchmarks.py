"""A benchmark for a paper: its table in Markdown and LaTeX, and its two charts."""

import re
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from streameval.metrics.numeric import Floats
from streameval.render import style, text
from streameval.report.ranks import Ranking, Standings

_IN_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$",
    "[": "{[}", "*": "{*}",  # which the line break before them would take as its own
}  # fmt: skip
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|:(?=\S)")
_SAME_ROWS = 0.99  # a model that scored a smaller share of the rows than this gets a note


def markdown(standings: Standings, digits: int) -> str:
    """Return the table, with its notes as a paragraph below it."""

    def plain(words: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", text.visible(words))

    rows, notes = _table(standings, digits, plain, "**{}**")
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---|" + "---:|" * len(standings.models))
    return "\n".join([*lines, "", notes])


def latex(standings: Standings, digits: int) -> str:
    """Return the table, with its notes as the caption. It needs no package."""

    def plain(words: str) -> str:
        return text.visible(words).translate(str.maketrans(_IN_LATEX))

    rows, notes = _table(standings, digits, plain, r"\textbf{{{}}}")
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    return "\n".join([
        r"\begin{table}", r"\centering", rf"\caption{{{notes}}}",
        rf"\begin{{tabular}}{{l{'r' * len(standings.models)}}}",
        r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}",
    ])  # fmt: skip


def _table(
    standings: Standings, digits: int, plain: Callable[[str], str], bold: str
) -> tuple[list[list[str]], str]:
    """Return the rows and the notes. `plain` escapes text, and `bold` is the best cell's format."""
    rows = [["Data set", *map(plain, standings.models)]]
    for name, means, spreads in zip(
        standings.datasets, standings.means, standings.spreads, strict=True
    ):
        best = standings.sign * np.fmin.reduce(standings.sign * means)
        rows.append([plain(name)])
        for mean, spread in zip(means, spreads, strict=True):
            known = (f"{value:,.{digits}f}" for value in (mean, spread) if not np.isnan(value))
            cell = plain(" ± ".join(known) or "n/a")
            rows[-1].append(bold.format(cell) if mean == best else cell)
    notes = [f"Mean {standings.figure} ± standard deviation over {standings.seeds} seeds."]
    if standings.seeds == 1:
        notes = [f"The {standings.figure} of one run."]
    if np.isnan(standings.means).any():
        notes.append("A cell is n/a if a run failed, or left the figure undefined.")
    if (standings.rows < _SAME_ROWS * np.fmax.reduce(standings.rows, 1, keepdims=True)).any():
        notes.append("The models are not on the same rows, as some gave no answer at first.")
    if ranking := standings.ranking():
        ranks = {name: f"{rank:.2f}" for name, rank in ranking.ranks.items()}
        rows.append(["Average rank", *(ranks.get(name, "n/a") for name in standings.models)])
        notes.append(_verdict(ranking))
    return rows, plain(" ".join(notes))


def _verdict(ranking: Ranking) -> str:
    """Return the sentences that say what the tests across data sets show."""
    words = f"Data sets ranked: {len(ranking.datasets)}"
    words += ", too few for any pair to differ at 5%." if ranking.has_too_few_datasets else "."
    if len(ranking.ranks) > 2:
        words += f" Friedman's test gives p = {ranking.p_value:.2g}."
    return words


def critical_difference(ranking: Ranking, figure: str) -> Any:
    """Return a diagram that hangs each model from its average rank, and joins each group."""
    from plotly.graph_objects import Figure

    ranks, groups, last = ranking.ranks, ranking.groups, len(ranking.ranks)
    chart, lowest = Figure(), len(groups) + (last + 1) // 2
    for place, (name, rank) in enumerate(ranks.items()):
        is_left = place < last / 2
        edge, depth = (0.9, place) if is_left else (last + 0.1, last - 1 - place)
        depth += len(groups) + 1
        chart.add_trace(
            style.line("", [rank, rank, edge], [0, depth, depth], style.GREY, width=1.5)
        )
        words, side = style.label(f"{text.name(name)} ({rank:.2f})"), "right" if is_left else "left"
        chart.add_annotation(x=edge, y=depth, text=words, xanchor=side, showarrow=False)
    for depth, group in enumerate(groups, 1):
        bar = style.line("", [ranks[name] for name in group], [depth] * len(group), style.BLUE)
        chart.add_trace(bar | {"mode": "lines+markers", "marker": {"size": 9}})
    title = style.axis(f"Average rank by {style.label(figure)}; 1 is best", side="top", dtick=1)
    bars = "Joined dots are not shown to differ, by Wilcoxon's test with Holm's correction at 5%."
    below = {"xref": "paper", "yref": "paper", "y": 0, "yanchor": "top", "showarrow": False}
    chart.add_annotation(text=f"{bars}<br>{_verdict(ranking)}", **below)
    room = 60 + 7 * max(len(text.name(name)) for name in ranks)
    return chart.update_layout(
        template="simple_white", showlegend=False, hovermode=False, height=150 + 28 * lowest,
        xaxis=title | {"range": [0.9, last + 0.1]},
        yaxis={"range": [lowest + 0.8, 0], "visible": False},
        margin={"l": room, "r": room, "t": 70, "b": 60},
    )  # fmt: skip


def learning_curves(
    datasets: list[str], models: list[str], rows: list[int], curves: Floats, title: str
) -> Any:
    """Return a panel for each data set. `curves` is by row, mean or spread, data set and model."""
    from plotly.subplots import make_subplots

    columns = min(len(datasets), 2)
    height, titles = -(-len(datasets) // columns), style.legend_names(datasets)
    chart = make_subplots(
        height, columns, subplot_titles=titles, x_title="Rows", y_title=style.label(title)
    )
    names, in_legend = style.legend_names(models), set()
    for panel, model in np.argwhere(~np.isnan(curves[:, 0]).all(0)).tolist():
        name, (dash, colour) = names[model], style.MODEL_LINES[model % len(style.MODEL_LINES)]
        is_known = ~np.isnan(curves[:, 0, panel, model])
        x = list(compress(rows, is_known))
        mean, spread = np.nan_to_num(curves[is_known, :, panel, model]).T
        outline = style.numbers(np.append(mean + spread, (mean - spread)[::-1]))
        band = style.line(name, x + x[::-1], outline, colour, width=0)
        band |= {"fill": "toself", "fillcolor": style.faint(colour, 0.16), "hoverinfo": "skip"}
        line = style.line(name, x, style.numbers(mean), colour, dash=dash)
        for trace, is_listed in ((band, False), (line, name not in in_legend)):
            legend = {"legendgroup": name, "showlegend": is_listed}
            chart.add_trace(trace | legend, panel // columns + 1, panel % columns + 1)
        in_legend.add(name)
    return chart.update_layout(template="plotly_white", height=140 + 260 * height)
