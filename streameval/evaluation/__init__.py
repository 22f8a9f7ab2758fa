"""The Evaluator, and all that it takes to get from raw columns to figures.

    lists, arrays, data frames
      | columns, labels, times   check each column
      v
    Rows (rows.py)
      | views/                   keep all rows, a window of them, or all with the old ones faded
      v
    Summary (summary.py)         the confusion matrix and a sketch of the scores
      | figures.py               says what an entry in the table of figures is
      v
    Snapshot (snapshot.py)

`evaluator` is the public face of these, `settings` holds its arguments, and `exclusive` guards it
against overlapping calls. `compare` tests two models against each other. A Monitor builds on the
same Rows and Summary, and on `score_table`.
"""
