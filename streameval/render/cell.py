"""A report's summary as the output of a notebook's cell: a few sentences and the main figures."""

from html import escape

from streameval.render import blocked, incidents, learners, policies, story, tables
from streameval.report.report import Report

# Jupyter would set the text between two dollar signs as a formula.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


def summary_html(report: Report) -> str:
    """Return HTML with no script or style sheet, so that it takes the notebook's own look."""
    report = report.as_shown()
    cards = "".join(
        f"<p><b>{escape(f'{card.topic}: {card.headline}')}</b><br>"
        f"{escape(' '.join(card.sentences))}</p>"
        for card in (story.health(report), *story.cards(report))
    )
    cards += "".join(map(_incident, incidents.entries(report)))
    figures = tables.figures(report)
    others = *blocked.tables(report), *policies.totals(report), *learners.beside_baselines(report)
    grids = _table(figures) + "".join(
        _table(table, f"<caption>{escape(table.title)}</caption>") for table in others
    )
    notes = "".join(f"<li>{escape(note)}</li>" for note in (*figures.notes, *report.notes))
    return f'<div class="{_NO_FORMULAS}">{cards}{grids}<ul>{notes}</ul></div>'


def _incident(entry: incidents.ToldIncident) -> str:
    """Return an incident as one line, which unfolds to its figures and its alarms."""
    title = f"Incident {entry.number}: {entry.title} ({entry.incident.status})"
    alarms = "".join(
        f"<li>{escape(f'{notice.title} ({notice.state}). {notice.when}')}</li>"
        for notice in entry.notices
    )
    words = escape(" ".join(entry.sentences))
    return f"<details><summary>{escape(title)}</summary><p>{words}</p><ul>{alarms}</ul></details>"


def _table(table: tables.TextTable, caption: str = "") -> str:
    body = "".join(_row("td", row) for row in table.rows)
    return f"<table>{caption}{_row('th', table.header)}{body}</table>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
