"""Blocked rows: what can be said of a model that hides its own outcomes.

A blocked row is in no measured figure, and nor is one that was held out. The summaries and the
triangle only count them. So the alarms, the nowcast and the incidents are all of the rows that the
model let through, where no row is heavy. The hold-out is weighed in only when a report is made.

    held_out.py     the rows that were let through at random, which are kept
    strata.py       how many blocked rows each of those stands for
    estimates.py    the figures of all rows from those weights, with their intervals
    results.py      what a report says of the blocked rows, and what a hold-out would buy
"""
