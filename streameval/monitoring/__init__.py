"""Monitor: figures by model, period and segment for a stream whose labels come late.

`monitor` is the public class, and `engine` takes its rows through the other files in this order:

    intake        checks the columns of a call; `ids` turns ids into hashes
    screening     sets aside the predictions that cannot count
    ledger        joins labels to predictions; `ledger_table` is where it holds them
    clock         how far the label feed has come
    breakdown     every figure that merges: the `groups`, cut by `dimensions` and into `periods`,
                  with their `top_k`, and the `comparison` of models
    judging       keeps the triangle and the judge, which raise the alarms
    trace         the running figures, which like the window and the alarms depend on order
    reporting     builds the Report: the results, then the `notes` on them, and the `health` last;
                  a `context` holds what the caller knows besides

`control` is how a run, the service and Spark reach the engine, beyond a monitor's public calls.
"""
