"""What each channel has of a configuration, and what keeps that from the next one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from cigen.model.records import Move
from cigen.plan import selection
from cigen.plan.keys import Keys
from cigen.release import criteria
from cigen.release.history import History
from cigen.release.places import Places
from cigen.release.promotion import Desk, Proposal
from cigen.store.backend import at_once


@dataclass(frozen=True)
class Standing:
    channel: str
    move: Move | None
    suites: dict[str, str]
    is_settled: bool = True
    promotion: Proposal | None = None


def survey(keys: Keys, places: Places, ids: Sequence[str], selectors: Sequence[str]) -> dict[str, list[Standing]]:
    """With no choice given, those that have left the matrix too."""
    plan, index = keys.plan, places.index
    places.store.reach()
    index.backend.reach()
    everything = not ids and not selectors
    departed = [
        name for name in index.configurations() if name not in plan.configurations and (everything or name in ids)
    ]
    rest = [*(name for name in ids if name not in departed), *selectors]
    names = [*(c.id for c in (selection.typed(plan, rest, tracked=True) if rest or everything else ())), *departed]
    return dict(zip(names, at_once(lambda name: _standings(keys, places, index.history(name)), names), strict=True))


def _standings(keys: Keys, places: Places, history: History) -> list[Standing]:
    """One that has left the matrix keeps the evidence that its history has, and goes no further."""
    plan, index = keys.plan, places.index
    configuration = plan.configurations.get(history.configuration)
    reachable = plan.channels(configuration) if configuration else []
    following = dict(pairwise(reachable))
    found = []
    for channel in dict.fromkeys([*reachable, *history.channels]):
        move = history.channels.get(channel)
        if move is None:
            found.append(Standing(channel, None, {}))
            continue
        suites, promotion = move.suites, None
        if configuration and channel in following:
            promotion = Desk(keys, places, following[channel]).judge(configuration, history, move.release)
        if configuration:
            environment = index.release(configuration.id, move.release).environment
            suites = dict(promotion.suites if promotion else {}) or criteria.suite_states(
                keys, places.store, configuration, environment
            )
        found.append(Standing(channel, move, suites, index.is_settled(history.configuration, move), promotion))
    return found
