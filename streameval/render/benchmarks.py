"""A benchmark for a paper: its table in Markdown and LaTeX, and its two charts."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from streameval.render import style, text
from streameval.render.learners import LOOKS
from streameval.report.ranks import Ranking

Table = Sequence[Sequence[tuple[str, bool]]]  # each cell's text, and whether it is bold

_IN_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$",
    "[": "{[}", "*": "{*}",  # which the line break before them would take as its own
}  # fmt: skip
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@:]")


def markdown(table: Table, notes: Sequence[str]) -> str:
    """Return a table, whose first row is its header, with its notes as a paragraph below."""

    def plain(words: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", text.visible(words))

    rows = ([f"**{plain(cell)}**" if bold else plain(cell) for cell, bold in row] for row in table)
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---|" + "---:|" * (len(table[0]) - 1))
    return "\n".join([*lines, "", plain(" ".join(notes))])


def latex(table: Table, notes: Sequence[str]) -> str:
    """Return a table that needs no package, with its notes as the caption."""

    def plain(words: str) -> str:
        return text.visible(words).translate(str.maketrans(_IN_LATEX))

    rows = (
        [rf"\textbf{{{plain(cell)}}}" if bold else plain(cell) for cell, bold in row]
        for row in table
    )
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    return "\n".join([
        r"\begin{table}", r"\centering", rf"\caption{{{plain(' '.join(notes))}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}",
        r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}",
    ])  # fmt: skip


def verdict(ranking: Ranking) -> list[str]:
    """Return the sentences that say what the tests across data sets show."""
    sentences = [f"Data sets ranked: {len(ranking.datasets)}."]
    if len(ranking.ranks) > 2:
        sentences.append(f"Friedman's test gives p = {ranking.p_value:.2g}.")
    if ranking.has_too_few_datasets:
        sentences.append("They are too few for any pair of models to differ at 5%.")
    return sentences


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
        ends = [ranks[group[0]] - 0.03, ranks[group[-1]] + 0.03]
        chart.add_trace(style.line("", ends, [depth - 0.3] * 2, style.BLUE, width=5))
    title = style.axis(f"Average rank by {style.label(figure)}; 1 is best", side="top", dtick=1)
    bars = (
        "A bar joins models that are not shown to differ: Wilcoxon's test, Holm's correction, 5%."
    )
    below = {"xref": "paper", "yref": "paper", "y": 0, "yanchor": "top", "showarrow": False}
    chart.add_annotation(text=f"{bars}<br>{' '.join(verdict(ranking))}", **below)
    room = 60 + 7 * max(len(text.name(name)) for name in ranks)
    return chart.update_layout(
        template="simple_white", showlegend=False, hovermode=False, height=150 + 28 * lowest,
        xaxis=title | {"range": [0.9, last + 0.1]},
        yaxis={"range": [lowest + 0.8, 0], "visible": False},
        margin={"l": room, "r": room, "t": 70, "b": 60},
    )  # fmt: skip


def learning_curves(
    curves: Mapping[str, Mapping[str, Mapping[int, tuple[float, float]]]], title: str
) -> Any:
    """Return a panel for each data set, from each model's mean and spread at each row."""
    from plotly.subplots import make_subplots

    columns = min(len(curves), 2)
    rows, titles = -(-len(curves) // columns), style.legend_names(list(curves))
    chart = make_subplots(
        rows, columns, subplot_titles=titles, x_title="Rows", y_title=style.label(title)
    )
    for panel, by_model in enumerate(curves.values()):
        names, where = (
            style.legend_names(list(by_model)),
            (panel // columns + 1, panel % columns + 1),
        )
        for name, curve, (colour, dash) in zip(names, by_model.values(), cycle(LOOKS)):
            x, (mean, spread) = list(curve), np.reshape(list(curve.values()), (-1, 2)).T
            outline = np.append(mean + np.nan_to_num(spread), (mean - np.nan_to_num(spread))[::-1])
            band = style.line(name, x + x[::-1], style.numbers(outline), colour, width=0)
            band |= {"fill": "toself", "fillcolor": style.faint(colour, 0.16), "hoverinfo": "skip"}
            line = style.line(name, x or [None], style.numbers(mean) or [None], colour, dash=dash)
            chart.add_trace(band | {"legendgroup": name, "showlegend": False}, *where)
            chart.add_trace(line | {"legendgroup": name, "showlegend": not panel}, *where)
    return chart.update_layout(template="plotly_white", height=140 + 260 * rows)
