"""Following a model in production: late labels, periods, segments, alarms and their report."""
