"""Putting naive rows into an evaluator."""


def feed_one(ev, row):
    ev.update(row.y, row.score, row.weight, amount=row.amount, time=row.time, decision=row.decision)


def feed_many(ev, rows):
    y, score, weight, amount, time, decision = zip(*rows, strict=True) if rows else [()] * 6
    ev.update_many(y, score, weight, amount=amount, time=time, decision=decision)
    return ev


def take_back(ev, row):
    ev.revert(row.y, row.score, row.weight, amount=row.amount, decision=row.decision)
