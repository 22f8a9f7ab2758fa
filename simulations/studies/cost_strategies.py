"""The ways to handle unequal costs, ranked by what each one's decisions cost along a stream.

Every strategy is built on river's Hoeffding tree and on its logistic regression, with their
default settings, and is tested on each row before it learns from it.

The cost is that of every decision from the first row on. The samplers are river's, and aim at half
positives. Shuttle is UCI's Statlog (Shuttle) data in the form of the ODDS benchmark, as bundled
with river; it has no prices of its own. `--seeds` and `--rows` shorten the run.
"""

import argparse
import math
import random
from itertools import islice

import numpy as np
from river import base, datasets, imblearn, linear_model, preprocessing, tree

import streameval as se
from simulations.shared.running import print_table
from streameval import online

AMOUNT = "amount"
LEARNERS = {
    "Tree": tree.HoeffdingTreeClassifier(),
    "Logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
}


class Decider(base.Classifier):
    """Gives only decisions, so that a strategy's own rule is what gets priced."""

    def __init__(self, model, cost):
        self.model, self.cost = model, cost

    def mistake(self, x, y):
        """What deciding this row wrongly costs, in false alarms."""
        miss = x[AMOUNT] if self.cost.needs_amount else self.cost.fn
        return miss / self.cost.fp if y else 1.0


class TunedThreshold(Decider):
    """Every 500 rows, moves to the threshold that would have been cheapest so far."""

    def __init__(self, model, cost):
        super().__init__(model, cost)
        self.past, self.threshold = se.Evaluator(cost=cost), 0.5

    def score(self, x):
        return self.model.predict_proba_one(x).get(True, 0.0)

    def predict_one(self, x):
        return self.score(x) >= self.threshold

    def learn_one(self, x, y):
        self.past.update(y, self.score(x), amount=x.get(AMOUNT))
        self.model.learn_one(x, y)
        if self.past.n % 500 == 0:
            self.threshold = self.past.curve().cheapest().threshold


class CostWeighted(Decider):
    """Trains on each row with the cost of getting it wrong as its weight."""

    def predict_one(self, x):
        return self.model.predict_one(x)

    def learn_one(self, x, y):
        self.model.learn_one(x, y, w=self.mistake(x, y))


class CostBagging(Decider):
    """Online bagging in which a row is drawn in proportion to its cost. The members vote."""

    def __init__(self, model, cost, seed):
        super().__init__(model, cost)
        self.members, self.rng = [model.clone() for _ in range(5)], np.random.default_rng(seed)

    def predict_one(self, x):
        return sum(bool(member.predict_one(x)) for member in self.members) > len(self.members) / 2

    def learn_one(self, x, y):
        draws = self.rng.poisson(self.mistake(x, y), len(self.members))
        for member, times in zip(self.members, draws.tolist(), strict=True):
            if times:
                member.learn_one(x, y, w=times)


def strategies(learner, cost, seed):
    amount, even = AMOUNT if cost.needs_amount else None, {False: 0.5, True: 0.5}
    return {
        "Ignore cost": learner.clone(),
        "Tuned threshold": TunedThreshold(learner.clone(), cost),
        "Least expected cost": online.MinimumCost(learner.clone(), cost, amount),
        "Cost-weighted training": CostWeighted(learner.clone(), cost),
        "Under-sampling": imblearn.RandomUnderSampler(learner.clone(), even, seed=seed),
        "Over-sampling": imblearn.RandomOverSampler(learner.clone(), even, seed=seed),
        "Cost-sensitive bagging": CostBagging(learner.clone(), cost, seed),
    }


def shuttle(seed):
    """Real sensor readings, shuffled by the seed."""
    rows = [(x, bool(y)) for x, y in datasets.Shuttle()]
    random.Random(seed).shuffle(rows)
    return rows


def payments(seed):
    """Simulated: 1% fraud that overlaps honest payments, and amounts with a mean of about 100."""
    rng = random.Random(seed)
    for _ in range(50_000):
        y = rng.random() < 0.01
        x = {f"x{i}": rng.gauss(shift * y) for i, shift in enumerate((1.6, 1.2, 0.8, 0))}
        yield x | {AMOUNT: rng.lognormvariate(4.1, 1)}, y


def run(rows, learner, cost, seed):
    """Each strategy's cost per 1,000 rows, savings and recall."""
    amount = AMOUNT if cost.needs_amount else None
    models = strategies(learner, cost, seed)
    (last,) = online.prequential(rows, models, cost=cost, amount=amount, every=None)
    # A tree has no answer until it has learned a row, which a sampler can put off a little.
    assert all(snapshot.n >= len(rows) - 10 for snapshot in last.values())
    return {name: (1000 * s.mean_cost, s.savings, s.recall) for name, s in last.items()}


def ranking(stream, cost, seeds, length):
    for title, learner in LEARNERS.items():
        runs = [run(list(islice(stream(s), length)), learner, cost, s) for s in range(seeds)]
        figures = {name: np.array([one[name] for one in runs]) for name in runs[0]}
        for name in sorted(figures, key=lambda name: figures[name][:, 0].mean()):
            mean, savings, recall = figures[name].mean(axis=0)
            error = figures[name][:, 0].std(ddof=1) / math.sqrt(seeds)
            yield title, name, f"{mean:,.0f} ± {error:.0f}", f"{savings:.1%}", f"{recall:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, choices=range(2, 101), metavar="N")
    parser.add_argument("--rows", type=int, help="use only each stream's first rows")
    options = parser.parse_args()
    for stream, cost in ((shuttle, se.Cost(fp=1, fn=50)), (payments, se.Cost(fp=5, fn=AMOUNT))):
        print(f"{stream.__name__}, {cost}\n")
        header = "Learner", "Strategy", "Cost per 1,000 rows", "Savings", "Recall"
        print_table(header, ranking(stream, cost, options.seeds, options.rows))


if __name__ == "__main__":
    main()
