"""Whether a release may enter a channel. Untested is not passed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from cigen.model.records import PASSES, Environment, Measurement, Move, Release
from cigen.model.storage import Criteria
from cigen.plan import gpus
from cigen.plan.configuration import Configuration
from cigen.plan.keys import Keys
from cigen.release.history import History
from cigen.store.shelves import Store
from cigen.wording import duration, listing

NAMES = ("verified", "tested", "not-slower", "min-time", "not-withdrawn", "newer")


@dataclass(frozen=True)
class Check:
    criterion: str
    met: bool
    detail: str


def suite_states(keys: Keys, store: Store, configuration: Configuration, environment: Environment) -> dict[str, str]:
    """For each suite as the matrix has it now."""
    evidence = {name: store.evidence(environment.id, digest) for name, digest in keys.suites(configuration).items()}
    earlier = set() if all(evidence.values()) else store.tested_suites(environment.id)
    states = {}
    for name, found in evidence.items():
        if found is None:
            states[name] = "outdated" if name in earlier else "untested"
        elif found.outcome in PASSES and not gpus.are_as_declared(configuration.runner, gpus.Gpu.listed(found.gpus)):
            states[name] = "not on the declared GPU"
        else:
            states[name] = found.outcome
    return states


def summary(states: dict[str, str]) -> str:
    """Such as "3 passed; failed: torch/numerics"."""
    names = {state: [name for name in states if states[name] == state] for state in sorted(set(states.values()))}
    passed = names.pop("passed", [])
    return "; ".join([*[f"{len(passed)} passed"][: len(passed)], *(f"{s}: {listing(n, 3)}" for s, n in names.items())])


def judge(
    keys: Keys, store: Store, history: History, release: Release, states: dict[str, str], way: tuple[str, str]
) -> Iterator[Check]:
    """`way` is the channel that it comes from, and the one that it is to enter."""
    source, target = way
    criteria = keys.plan.matrix.index.criteria.get(target, Criteria())
    if criteria.verified:
        yield _verified(store, release)
    if criteria.tested:
        yield Check("tested", all(state in PASSES for state in states.values()), summary(states))
    if criteria.not_slower and release.configuration in keys.plan.benching:
        yield Check("not-slower", *_not_slower(keys, store, history, release))
    if criteria.min_time:
        served = history.seconds_on(source, release.id)
        detail = f"{duration(served)} on {source}, of {duration(criteria.min_time)}"
        yield Check("min-time", served >= criteria.min_time, detail)
    for channel in history.channels:
        if move := history.withdrawals(channel).get(release.id):
            why = f": {move.reason}" * bool(move.reason)
            yield Check("not-withdrawn", False, f"{move.by} took it off {channel} on {move.origin.time[:10]}{why}")
    order = [move.release for move in history.on(source)[::-1] if move.action in ("publish", "promote")]
    standing = history.serves(target)
    if standing in order and order.index(standing) < order.index(release.id):
        yield Check("newer", False, f"{target} has {standing}, which came to {source} later")


def _verified(store: Store, release: Release) -> Check:
    stored = {record.wheel: store.build(record.key, record.against) for record in release.builds}
    if lacking := [wheel.filename for wheel, found in stored.items() if not found or found.wheel != wheel]:
        return Check("verified", False, f"the store has no verified build of {listing(lacking, 3)}")
    return Check("verified", True, f"{len(stored)} of {len(stored)} builds")


def _not_slower(keys: Keys, store: Store, history: History, release: Release) -> tuple[bool, str]:
    configuration = keys.plan.configurations[release.configuration]
    channel = keys.plan.benching[configuration.id].channel
    measured = partial(store.measurement, configuration.id, keys.benchmarks(configuration))
    if (found := measured(release.id)) is None:
        return False, "not measured with the benchmarks as they are now"
    against = found.baseline_environment and found.baseline_environment[:16]
    standing = history.serves(channel) if channel else None
    if channel and standing not in (against, release.id) and not _kept_pace(history.on(channel), against, measured):
        return False, f"outdated: measured against {against or 'nothing'}, and {channel} now has {standing}"
    if not gpus.are_as_declared(configuration.runner, gpus.Gpu.listed(found.gpus)):
        return False, "not on the declared GPU"
    return not found.having("slower") and not found.having("inconclusive"), str(found)


def _kept_pace(moves: list[Move], since: str | None, measured: Callable[[str], Measurement | None]) -> bool:
    """Whether a channel is known to be as fast as it was at that release. Runs measure only the newest one anew."""
    for move in reversed(moves):
        found = measured(move.release)
        verdicts = {metric.verdict for metric in found.metrics} if found else set()
        if move.release == since:  # What followed a slowdown may have been measured against what came before it.
            return not verdicts & {"slower", "inconclusive"}
        if move.action != "promote" or "same" not in verdicts or verdicts - {"same", "recorded"}:
            return False
    return False
