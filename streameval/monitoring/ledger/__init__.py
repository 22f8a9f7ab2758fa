"""The ledger, which holds each prediction by its id until its label has come.

ledger   the rules by which a label is joined to a prediction, and when either is let go
table    where they are held in memory
ids      turns ids into the hashes that they are held under
"""
