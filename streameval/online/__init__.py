"""streameval inside river: metrics, test-then-train loops, and wrappers that decide by a rule.

Test-then-train scores each row before the model learns from it, so no row is held out.

    metrics                  ROCAUC, AveragePrecision and MeanCost, for river's own loops
    loop, report             our loops: `prequential` yields snapshots, `evaluate` gives a Report
    run, schedule, models    what both loops share: the steps, the delays and the calls to a model
    adaptive, minimum_cost   wrappers that decide by a threshold rule, or by expected cost
    retrain                  a wrapper that replaces its model when the ranking falls
    wrapper                  what the three wrappers share
    baselines, river_metrics what `evaluate` counts beside its monitor
    benchmarking, cells      `benchmark`, which runs `evaluate` for models, data sets and seeds
    fingerprint              the hash that tells whether a kept cell still holds
"""

from streameval.online.adaptive import AdaptiveThreshold
from streameval.online.benchmarking import Benchmark, benchmark
from streameval.online.loop import prequential
from streameval.online.metrics import ROCAUC, AveragePrecision, MeanCost
from streameval.online.minimum_cost import MinimumCost
from streameval.online.report import evaluate
from streameval.online.retrain import RetrainOnDrift

__all__ = [
    "ROCAUC",
    "AdaptiveThreshold",
    "AveragePrecision",
    "Benchmark",
    "MeanCost",
    "MinimumCost",
    "RetrainOnDrift",
    "benchmark",
    "evaluate",
    "prequential",
]
