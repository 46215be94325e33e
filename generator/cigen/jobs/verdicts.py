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
_GROWTH = 1.5
_RECORDING_ROUNDS = 5


class Sample(NamedTuple):
    value: float
    unit: str = "s"
    better: Literal["lower", "higher"] = "lower"


Samples = Mapping[str, Sample]
# Runs a benchmark on both sides, in an order that depends on the round: the candidate's readings, and the baseline's.
Sampler = Callable[[str, int], tuple[Samples, Samples]]


@cache
def _quantile(freedom: int, tail: float) -> float:
    from scipy.special import stdtrit  # Only bench jobs install it.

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


class _Look(NamedTuple):
    """A point at which the samples so far are judged, with its share of the error rates."""

    share: float
    metrics: int
    is_last: bool


@dataclass
class _Series:
    first: Sample
    candidate: list[float] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)
    logs: list[float] = field(default_factory=list)
    """Above zero where the candidate is worse."""

    def add(self, candidate: Sample, baseline: Sample | None) -> None:
        self.candidate.append(candidate.value)
        if baseline:
            self.baseline.append(baseline.value)
            self.logs.append(math.log(candidate.value / baseline.value) * (1 if candidate.better == "lower" else -1))

    def judged(self, name: str, look: _Look, threshold: float) -> Metric:
        verdict: Verdict = "inconclusive" if self.logs else "recorded"
        change = interval = None
        if self.logs:
            estimate, limit = _Estimate(self.logs), math.log1p(threshold)
            change = math.expm1(estimate.mean)
        if len(self.logs) >= LEAST_PAIRS:
            margin = estimate.margin(look.share * _ERROR_RATE / 2 / look.metrics)
            interval = (math.expm1(estimate.mean - margin), math.expm1(estimate.mean + margin))
            # While there are pairs left, a slowdown must be certain to pass the threshold, and not only to exist.
            if estimate.mean > (max(margin, limit) if look.is_last else margin + limit):
                verdict = "slower"
            elif -estimate.mean > max(margin, limit):
                verdict = "faster"
            elif estimate.mean + estimate.margin(look.share * _ONE_SIDED_RATE) < limit:
                # What looks faster by more than the threshold gets more pairs to show it.
                verdict = "same" if look.is_last or estimate.mean > -limit else "inconclusive"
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


def _early_looks(pairs: int) -> list[int]:
    """The numbers of pairs at which a benchmark may stop before its last. Each is half as large again."""
    looks = [LEAST_PAIRS]
    while looks[-1] < pairs:
        looks.append(math.ceil(looks[-1] * _GROWTH))
    return looks[:-1]


def compare(
    benchmarks: Sequence[str], sample: Sampler, settings: BenchSection, is_late: Callable[[], bool]
) -> list[Metric]:
    """Round by round. A benchmark drops out at the first look at which all of its metrics have a verdict.

    Judging after every pair would give chance many tries. So the error rates are shared out in advance: half to the
    early looks together, and half to the last one, whether `pairs` or the budget brings it about.
    """
    series: dict[str, dict[str, _Series]] = {}
    judged: dict[str, list[Metric]] = {}
    early = _early_looks(settings.pairs)
    for number in range(settings.pairs):
        undecided = [benchmark for benchmark in benchmarks if benchmark not in judged]
        if not undecided:
            break
        for benchmark in undecided:
            candidate, baseline = sample(benchmark, number)
            own = series.setdefault(benchmark, {name: _Series(value) for name, value in candidate.items()})
            if odd := sorted(own.keys() ^ candidate.keys()) or [
                name for name in own if number and bool(own[name].logs) != (name in baseline)
            ]:
                raise Failed(f"{benchmark} reports {listing(odd)} in some runs and not in others")
            for name, value in candidate.items():
                own[name].add(value, baseline.get(name))
        rounds = number + 1
        is_last = rounds == settings.pairs or is_late()
        paired = max(1, sum(bool(one.logs) for own in series.values() for one in own.values()))
        if is_last:
            look = _Look(0.5 if early else 1, paired, is_last=True)
        else:
            look = _Look(0.5 / max(1, len(early)), paired, is_last=False)
        for benchmark in undecided:
            is_compared = any(one.logs for one in series[benchmark].values())
            if is_last or (rounds in early if is_compared else rounds == _RECORDING_ROUNDS):
                metrics = [
                    one.judged(f"{benchmark}: {name}", look, settings.threshold)
                    for name, one in series[benchmark].items()
                ]
                if is_last or all(metric.verdict != "inconclusive" for metric in metrics):
                    judged[benchmark] = metrics
    return [metric for benchmark in benchmarks for metric in judged[benchmark]]
