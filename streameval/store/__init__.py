"""The store: a Monitor kept in SQLite between the runs of a daily job or of a service.

    database   a file whose rows carry a checksum
    schema     what the files hold
    pending    the predictions and labels on hold, which stay on the disk
    saved      the Monitor itself, of which only the changed pieces are written
    archive    the figures of retired periods
    file       a daily job's one file, in which a run is one transaction
    guard      refuses the times that cannot be true
    spool      rows that wait in a temporary file, and come back in time order
    held_files a run's files, which wait until the guard has seen all their times
    repeats    rows with no ids that come again in another order
    freshness  whether a daily job's predictions have stopped

A service has the same tables in a folder, beside a journal: see `streameval.service`.
"""
