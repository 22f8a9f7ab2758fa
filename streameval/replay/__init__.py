"""Backtests: what decision policies would have done, and cost, on a log with late labels.

A backtest goes through these modules in turn:

    policy      what the user asks for: when to block, to review, and to fit the rules again
    backtest    runs the steps below on each batch, and has a monitor count each policy as a model
    held_log    keeps the log on disk, and gives it back in time order
    blocks      weighs up the hold-out, and leaves out the blocked rows that have no outcome
    history     says which labels were known at any moment
    decisions   fits each policy's thresholds on that history, and gives each row an action
    outcomes    adds the reviews and the differences in cost to the monitor's results
    health      checks each policy's thresholds against the scores
"""
