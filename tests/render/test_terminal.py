import io
import re
from dataclasses import replace

import numpy as np
import pytest
from rich.cells import cell_len
from rich.console import Console

import streameval as se
from streameval.render import tables
from streameval.render.terminal import print_report
from tests.render.streams import AWKWARD, MARKUP, columns, full, marked_up, notes_of, report_of


def printed(report, width=80, encoding="utf-8", details=True, **options):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    print_report(report, Console(file=file, width=width, **options), details=details)
    file.seek(0)
    return file.read()


def cells(output, name):
    line = next(line for line in output.splitlines() if line.startswith(f"{name}  "))
    return re.split(r"\s{2,}", line)[1:]


def test_the_views_stand_side_by_side():
    report, output = full(), printed(full())
    views = report.overall, report.mature, report.window
    assert re.search(r"^ +Overall +Mature +Window$", output, re.M)
    assert cells(output, "ROC-AUC") == [f"{view.roc_auc:.6f}" for view in views]
    assert cells(output, "Total cost") == [f"{view.total_cost:,.2f}" for view in views]
    assert cells(output, "Recall at 1% FPR") == [f"{v.recall_at_1pct_fpr:.1%}" for v in views]


def test_every_part_is_there():
    output = printed(full())
    for part in ("Timeline", "Trace", "Periods of 1 day", "Each challenger", "Skipped as invalid"):
        assert part in output
    assert re.findall(r"^(\S+) \* ", output, re.M) == [f"2025-03-{day}" for day in (22, 21, 20, 19)]
    assert output.split("Segments, worst first\n")[1].splitlines()[1].startswith("web ")
    assert re.findall(r"^(?:\d\.| *-) .*\)$", output, re.M) == [
        "2. Ranking got worse around 13 Mar 2025 (open, id ranking12)",
        "   - Ranking got worse (active)",
        "   - Scores shifted (active)",
        "1. Cost rose for a time, from 7 Mar 2025 (recovered, id cost6)",
        "   - Cost rose (ended)",
        "- Fewer positives (ended)",
    ]
    assert "\x1b" not in output


def test_without_details_long_tables_go_but_rows_left_out_and_notes_are_told():
    rows = replace(full().rows, invalid=7, labels_orphaned=1)
    notes = notes_of(["First", "Second"])
    output = printed(replace(full(), rows=rows, notes=notes), 200, details=False)
    assert "Periods of 1 day" not in output and "Segments, worst first" in output
    assert "Not counted: 7 predictions skipped as invalid; 1 label never matched.\nFirst." in output


def test_thin_segments_are_set_apart_and_long_names_told_apart():
    rows, names = columns(), [f"{'a' * 60}-{it}-{'z' * 60}" for it in ("north", "south")]
    segment = np.array(names * 3_000)
    segment[[*np.flatnonzero(~rows["label"])[:30], rows["label"].argmax()]] = "thin"
    rows["score"][rows["label"].argmax()] = 0
    ranked, thin = printed(report_of(rows | {"segment": segment}), 300).split("too thin to rank\n")
    assert thin.splitlines()[1].split()[:4] == ["thin", "31", "1", "0.0000"]
    assert "-north-" in ranked and "-south-" in ranked and "\nthin" not in ranked


def test_the_timeline_marks_incidents_under_their_periods():
    lines = printed(full(), width=60).split("Timeline, in periods of 1 day\n")[1].splitlines()
    assert lines[4][:30] == "Incidents     ---   !!!!!!!!!!"
    assert lines[5][:30] == "           ^              ????"


@pytest.mark.parametrize("width", [20, 50, 80, 200])
def test_no_figure_is_cut_at_any_width(width):
    report = report_of(columns(), cost=se.Cost(fp=1e9, fn="1e6*amount"), window=900, every="1d")
    output = printed(report, width)
    found = tables.all_tables(report)
    wanted = [cell for row in found["figures"].rows for cell in row[1:]]
    wanted += [row[-1] for row in found["periods"].rows]
    assert [cell for cell in wanted if f"  {cell}" not in output] == []
    assert max(map(cell_len, output.splitlines())) <= max(width, 50)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "utf-8"])
def test_names_stay_text_in_any_encoding(encoding):
    output = printed(marked_up(), 200, encoding)
    for name in MARKUP[:5]:
        assert name in output
    assert r"\x1b[2Jwiped\nnext\u202e" in output
    assert ("東京" if encoding == "utf-8" else r"\u6771\u4eac") in output
    assert "Timeline" in output


def test_long_and_wide_names_fold_within_80_columns():
    assert max(map(cell_len, printed(marked_up()).splitlines())) <= 80


def test_an_approximate_area_comes_with_bounds_that_hold_the_truth():
    output, truth = printed(AWKWARD["coarse"]()), report_of(columns(1_500)).overall
    assert cells(output, "ROC-AUC")[0].startswith("~")
    assert cells(output, "Recall at 1% FPR")[0].startswith("~")
    for name, value in {"ROC-AUC": truth.roc_auc, "AP": truth.average_precision}.items():
        low, high = (float(cells(output, f"{name} {end} bound")[0]) for end in ("lower", "upper"))
        assert low <= value <= high
    assert "bound" not in printed(full())


def test_weighted_counts_are_called_so():
    weighted = report_of({"score": [0.9, 0.2], "label": [1, 0], "weight": [2.5, 1]})
    assert cells(printed(weighted), "Caught (TP)") == ["2.50"]
    assert "weighted" in printed(weighted)
    assert "weighted" not in printed(full())


def test_an_undefined_figure_has_its_reason():
    output = printed(AWKWARD["no positives"](), width=200)
    assert cells(output, "ROC-AUC") == ["n/a", "n/a"]
    assert "there are no positives" in " ".join(output.split())


def test_awkward_reports_print_cleanly(awkward):
    output = printed(awkward)
    assert not re.search(r"\b(nan|None|of flag nothing)\b", output)
    assert max(map(len, output.splitlines())) <= 80


def test_the_line_of_weighted_mistakes_stands_under_that_of_roc_auc():
    output = printed(report_of(columns() | {"weight": np.full(6_000, 2)}, every="1d"))
    lines = [line for line in output.splitlines() if "█" in line]
    assert [line[:10] for line in lines[:3]] == ["ROC-AUC   ", "AP        ", "Mistakes  "]
