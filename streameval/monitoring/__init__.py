"""Monitor: figures by model, period and segment for a stream whose labels come late.

`monitor` is the public class. It gathers single rows in a `buffer`, and lets threads take `turns`.
Its `engine` takes the rows through the other parts in this order:

    intake        checks the columns of a call
    screening     sets aside the predictions that cannot count
    ledger/       joins labels to predictions
    clock         how far the label feed has come
    breakdown/    every figure that merges, by model, period and segment
    judging       keeps the triangle and the judge, which raise the alarms
    trace         the running figures, which like the window depend on the order of the rows
    reporting/    builds the Report from all of these

`settings` are a monitor's options. `reconfigure` gives a running monitor other ones, and `changes`
remembers that. `control` is how a run, the service and Spark reach the engine.
"""
