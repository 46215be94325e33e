"""From paired samples to a verdict for each metric. It knows nothing of processes or clocks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from cigen.diagnostics import Failed
from cigen.model.bench import LEAST_PAIRS, BenchSection
from cigen.model.records import Metric, Verdict
from cigen.wording import listing

# The chance that noise alone takes the interval of any of a run's metrics off "no change".
_ERROR_RATE = 0.01
# "Same" must hold of every metric, so its error does not add up over them and needs no correction.
_ONE_SIDED_RATE = 0.05
_TRIMMED = 0.2
_RECORDING_ROUNDS = 5


class Reading(NamedTuple):
    value: float
    unit: str = "s"
    better: Literal["lower", "higher"] = "lower"


Readings = Mapping[str, Reading]
# Runs a benchmark on both sides, in an order that depends on the round: the candidate's readings, and the baseline's.
Sampler = Callable[[str, int], tuple[Readings, Readings]]


@cache
def _quantile(freedom: int, tail: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - tail))


class _Estimate:
    """The trimmed mean of logarithms of ratios, with the standard error of Tukey and McLaughlin."""

    def __init__(self, logs: Sequence[float]) -> None:
        ordered, cut = sorted(logs), int(_TRIMMED * len(logs))
        kept = ordered[cut : len(ordered) - cut]
        winsorized = [*[kept[0]] * cut, *kept, *[kept[-1]] * cut]
        centre = sum(winsorized) / len(winsorized)
        self.mean = sum(kept) / len(kept)
        self._freedom = len(kept) - 1
        self._squares = sum((value - centre) ** 2 for value in winsorized)

    def margin(self, tail: float) -> float:
        return _quantile(self._freedom, tail) * math.sqrt(self._squares / (self._freedom * (self._freedom + 1)))


@dataclass
class _Series:
    first: Reading
    candidate: list[float] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)
    logs: list[float] = field(default_factory=list)
    """Above zero where the candidate is worse."""

    def add(self, candidate: Reading, baseline: Reading | None) -> None:
        self.candidate.append(candidate.value)
        if baseline:
            self.baseline.append(baseline.value)
            self.logs.append(math.log(candidate.value / baseline.value) * (1 if candidate.better == "lower" else -1))

    def is_clear(self, metrics: int, threshold: float) -> bool:
        """Whether more pairs could hardly change the verdict: the whole interval lies on one side of each threshold."""
        if not self.logs:
            return len(self.candidate) >= _RECORDING_ROUNDS
        if len(self.logs) < LEAST_PAIRS:
            return False
        estimate = _Estimate(self.logs)
        return abs(abs(estimate.mean) - math.log1p(threshold)) > estimate.margin(_ERROR_RATE / 2 / metrics)

    def judged(self, name: str, metrics: int, threshold: float) -> Metric:
        verdict: Verdict = "inconclusive" if self.logs else "recorded"
        change = interval = None
        if self.logs:
            estimate, limit = _Estimate(self.logs), math.log1p(threshold)
            change = math.expm1(estimate.mean)
        if len(self.logs) >= LEAST_PAIRS:
            margin = estimate.margin(_ERROR_RATE / 2 / metrics)
            interval = (math.expm1(estimate.mean - margin), math.expm1(estimate.mean + margin))
            if abs(estimate.mean) > max(margin, limit):
                verdict = "slower" if estimate.mean > 0 else "faster"
            elif estimate.mean + estimate.margin(_ONE_SIDED_RATE) < limit:
                verdict = "same"
        return Metric(
            name=name,
            unit=self.first.unit,
            better=self.first.better,
            candidate=self.candidate,
            baseline=self.baseline,
            change=change,
            interval=interval,
            verdict=verdict,
        )


def compare(
    benchmarks: Sequence[str], sample: Sampler, settings: BenchSection, is_late: Callable[[], bool]
) -> list[Metric]:
    """Round by round. A benchmark drops out once all of its metrics are clear."""
    series: dict[str, dict[str, _Series]] = {}
    undecided, paired = list(benchmarks), 1
    for number in range(settings.pairs):
        for benchmark in undecided:
            candidate, baseline = sample(benchmark, number)
            own = series.setdefault(benchmark, {name: _Series(reading) for name, reading in candidate.items()})
            if odd := sorted(own.keys() ^ candidate.keys()) or [
                name for name in own if number and bool(own[name].logs) != (name in baseline)
            ]:
                raise Failed(f"{benchmark} reports {listing(odd)} in some runs and not in others")
            for name, reading in candidate.items():
                own[name].add(reading, baseline.get(name))
        paired = max(1, sum(bool(one.logs) for own in series.values() for one in own.values()))
        undecided = [
            b for b in undecided if not all(one.is_clear(paired, settings.threshold) for one in series[b].values())
        ]
        if not undecided or is_late():
            break
    return [
        one.judged(f"{benchmark}: {name}", paired, settings.threshold)
        for benchmark, own in series.items()
        for name, one in own.items()
    ]
