"""The values that make up a Report. They are frozen, and nothing here reads a row.

    parts       the figures of one model, period, segment or trace point
    results     all the figures together, with the settings and the counts of rows
    sentences   the words of every note and finding
    report      the results, with the notes on them and the health that follows from them
    flat        a report as pandas tables, and as named numbers
    policies    what a backtest adds
    learners    what a test-then-train run adds

`monitoring/reporting/assembly.py` builds a Report, and `render` shows one.
"""
