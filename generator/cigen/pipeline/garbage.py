"""What no channel, retained release or current plan refers to."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from cigen.diagnostics import Failed
from cigen.jobs import baselines
from cigen.jobs.context import Context
from cigen.model.records import BuildRecord, Environment, Move
from cigen.release import history
from cigen.release.history import History
from cigen.release.index import pointer_path, release_folder
from cigen.release.places import OWN_PLACES
from cigen.store.backend import Backend, Entry, at_once
from cigen.store.shelves import environment_path, record_path


@dataclass(frozen=True)
class Garbage:
    """A folder, or a single file."""

    place: Backend
    name: str
    entries: list[Entry]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


@dataclass
class _Wanted:
    """Files and folders, by their names in the store or the index."""

    names: set[str] = field(default_factory=set)

    def add(self, environment: Environment | None, builds: Iterable[BuildRecord] = ()) -> None:
        if environment:
            self.names |= {f"evidence/{environment.id}", *(f"wheels/{w.sha256}" for w in environment.wheels)}
        for record in builds:
            self.names |= {f"wheels/{record.wheel.sha256}", record_path(record.key, record.against)}


def collect(context: Context, *, keep: int, min_age: float, delete: bool) -> list[Garbage]:
    """Nothing younger than `min_age` goes, since a run that is under way may be about to refer to it."""
    places, before = context.places, time.time() - min_age
    if places.mixes or (places.has_shared_store and context.plan.matrix.index.url and not places.has_shared_index):
        raise Failed("one of the store and the index is the team's, and the other is not", OWN_PLACES)
    store, index = context.store.backend, context.index.backend
    for place in (store, index):
        place.reach()
    _require_every_index(context)
    context.pin_branches(context.plan.builds.values())

    # Listed before the references are read, so that what arrives meanwhile is in neither or in both.
    found = [*_old(index, "releases", 3, before), *_old(index, "wheels", 2, before)]
    for folder, depth in (("builds", 3), ("environments", 2), ("evidence", 2), ("runs", 2), ("wheels", 2)):
        found += _old(store, folder, depth, before) if folder != "wheels" or store.url != index.url else []
    found += _old(places.scratch_backend, "", 1, before, r"pr-\d+")
    found = [item for item in found if re.fullmatch(r"(?!releases/).*|releases/[^/]+/[0-9a-f]{16}", item.name)]

    wanted = _of_plan(context)
    retained = partial(_retained, keep=keep, old={item.name for item in found})
    for known in context.index.histories():
        if delete:
            while history.append(index, known.configuration, lambda now: _removal(now, retained(now))):
                pass
            known = context.index.history(known.configuration)
        for name in retained(known):
            release = context.index.release(known.configuration, name)
            wanted.add(release.environment, release.builds)
            wanted.names.add(release_folder(known.configuration, name))
    wanted.names |= _of_pointers(context)

    garbage = [item for item in found if item.name not in wanted.names]
    for item in garbage if delete else ():  # Records go before the wheels that they name.
        at_once(item.place.delete, [entry.name for entry in item.entries])
    return garbage


def _require_every_index(context: Context) -> None:
    """What an index that cannot be seen has released would pass for garbage."""
    index = context.index
    for name, marker in context.store.indexes().items():
        if not index.exists or marker.address != index.marker.address:
            raise Failed(
                f"this store has releases in the index {marker.address}, and {index.backend.url} is not that",
                f"Mount it, or name it in CIGEN_INDEX. If it is given up, remove {context.store.url}/{name}.",
            )


def _old(place: Backend, folder: str, depth: int, before: float, pattern: str = ".*") -> list[Garbage]:
    groups: dict[str, list[Entry]] = {}
    for entry in place.entries(folder):
        groups.setdefault("/".join(entry.name.split("/")[:depth]), []).append(entry)
    return [
        Garbage(place, name, entries)
        for name, entries in groups.items()
        if re.fullmatch(pattern, name) and max(entry.modified for entry in entries) <= before
    ]


def _retained(known: History, keep: int, old: set[str]) -> set[str]:
    served = [known.served(channel) for channel in known.channels]
    young = {name for names in served for name in names if release_folder(known.configuration, name) not in old}
    return young | {name for names in served for name in names[:keep]}


def _removal(known: History, retained: set[str]) -> Move | None:
    """It is in the history first, so that no rollback can choose a release that is about to go."""
    surplus = {move.release for move in known.moves} - retained - known.removed
    return Move(action="remove", channel="", release=min(surplus)) if surplus else None


def _of_plan(context: Context) -> _Wanted:
    wanted = _Wanted()
    wanted.add(None, filter(None, at_once(context.record, context.plan.builds.values())))
    for configuration in context.plan.configurations.values():
        for inputs in filter(
            None, [context.environment_inputs(configuration), baselines.inputs(context, configuration)]
        ):
            wanted.names.add(environment_path(inputs))
            wanted.add(context.store.environment(inputs))
    return wanted


def _of_pointers(context: Context) -> set[str]:
    """A pointer lags behind its history after a move that was cut short, and must install all the same."""
    index = context.index.backend
    channels = [name for name in index.folders("") if name not in ("wheels", "releases")]
    paths = [pointer_path(channel, name) for channel in channels for name in context.index.configurations()]
    text = b"".join(filter(None, at_once(index.read, paths))).decode(errors="replace")
    return {f"wheels/{sha256}" for sha256 in re.findall(r"--hash=sha256:(\w+)", text)}
