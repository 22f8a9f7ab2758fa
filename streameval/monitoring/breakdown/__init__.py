"""The breakdown: every measured figure that merges, by model, period and segment.

breakdown        counts each row in all the groups that it belongs to
groups           a summary for each model in each group of rows
dimensions       the columns that cut rows into segments, and their values
periods          the periods as they age; `period_edges` says where each begins and ends
period_results   the periods as a report lists them
top_k            the highest scores of each period
clusters         sums by card or by time, which widen the intervals
comparison       the differences between a challenger and the champion
"""
