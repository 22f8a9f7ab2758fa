"""The one path of `evaluate`, a daily job and a backtest, from Python and from the command line.

library    `se.evaluate` and `se.backtest`
run        Run, which takes the options, reads the log into a monitor, and reports
columns    which columns the options call for
times      the times in options, read as those of the rows are
database   queries of SQLite and PostgreSQL, as streams for the readers
labels     when the monitor gets the labels: before the predictions, or between them
order      the log in time order, and what its ties leave open
job        DailyJob, the state that a run may carry on from
new_rows   how far back a daily job's query must reach
"""
