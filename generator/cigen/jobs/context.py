"""What every job works with: the plan and its keys, the event, the store and the index."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from cigen import digests
from cigen.diagnostics import BadInput, Failed
from cigen.jobs.event import Event
from cigen.model.records import PASSES, BuildRecord, Environment, Evidence, Wheel
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration
from cigen.plan.gpus import Gpu, are_as_declared
from cigen.plan.keys import Keys
from cigen.plan.project import Plan
from cigen.release.index import Index
from cigen.release.places import Places
from cigen.resolve import remotes
from cigen.store.shelves import Store
from cigen.wheels import metadata


@dataclass
class Context:
    plan: Plan
    event: Event
    keys: Keys = field(init=False)
    _records: dict[Build, BuildRecord] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            self.keys = Keys(self.plan, json.loads(os.environ.get("CIGEN_COMMITS") or "{}"))
        except (ValueError, TypeError):
            raise BadInput("CIGEN_COMMITS is not what the first job of a run writes") from None

    def pin_branches(self, builds: Iterable[Build]) -> None:
        """Ask the remotes where unlocked branches are, unless the run's first job has done so for all."""
        if not os.environ.get("CIGEN_COMMITS"):
            self.keys = Keys(self.plan, self.keys.commits | remotes.moving_commits(self.keys, builds))

    @property
    def commits(self) -> str:
        """The pins of this run, as CIGEN_COMMITS takes them."""
        return json.dumps(self.keys.commits, sort_keys=True)

    @cached_property
    def places(self) -> Places:
        event = self.event
        return Places(self.plan.root, self.plan.matrix, event.in_workflow, None if event.trusted else event.scratch)

    @property
    def store(self) -> Store:
        return self.places.store

    @property
    def index(self) -> Index:
        return self.places.index

    def open_store(self) -> None:
        # The run's first job has made it. A runner that lacks the mount must not make one of its own.
        follows_plan = os.environ.get("GITHUB_JOB", "").startswith(("image-", "build-", "test-", "bench-", "publish-"))
        self.store.open_for_writing(create=not (self.event.in_workflow and follows_plan))
        local = self.plan.root / ".cigen"
        if local.is_dir() and not (local / ".gitignore").exists():
            (local / ".gitignore").write_text("*\n")

    def against(self, builds: Iterable[Build]) -> dict[str, str] | None:
        """The hashes of these builds' wheels, or None if one is not in the store."""
        records = {build.package: self.record(build) for build in builds}
        found = {package: record.wheel.sha256 for package, record in records.items() if record}
        return found if len(found) == len(records) else None

    def record(self, build: Build) -> BuildRecord | None:
        if build not in self._records:
            against = self.against(build.needs)
            if against is None or (record := self.store.build(self.keys.of(build), against)) is None:
                return None
            self._records[build] = record
        return self._records[build]

    def require(self, build: Build) -> BuildRecord:
        if record := self.record(build):
            return record
        missing = next(b for b in (*build.ancestors, build) if not self.record(b))
        mend = f"Build it first: cigen build {missing.id}"
        if self.event.in_workflow:
            mend = "If its job succeeded, a step has changed the source since, or the runners' stores differ."
        raise Failed(f"{missing.id} is not in the store with the key {self.keys.of(missing)[:12]}", mend)

    def store_project_wheels(self, configuration: Configuration) -> list[Wheel]:
        """Prebuilt wheels among the project's files, which no index serves, travel through the store like ours."""
        files = [
            self.plan.root / str(w.wheel) for w in self.plan.contents[configuration.id].prebuilt if w.is_in_project
        ]
        wheels = list(map(metadata.describe, files))
        for wheel, file in zip(wheels, files, strict=True):
            self.store.add_wheel(wheel, file)
        return wheels

    def environment_inputs(self, configuration: Configuration) -> str | None:
        against = self.against(self.plan.contents[configuration.id].builds)
        return None if against is None else digests.of_data([self.keys.environment(configuration), against])

    def environment(self, configuration: Configuration) -> Environment | None:
        inputs = self.environment_inputs(configuration)
        return self.store.environment(inputs) if inputs else None

    def evidence(self, configuration: Configuration) -> dict[str, Evidence | None]:
        """For each suite that applies. None is untested."""
        environment = self.environment(configuration)
        suites = self.keys.suites(configuration)
        return {
            name: self.store.evidence(environment.id, digest) if environment else None
            for name, digest in suites.items()
        }

    def unproven(self, configuration: Configuration) -> list[str]:
        """The suites that have not passed on exactly this environment."""
        return [
            name
            for name, found in self.evidence(configuration).items()
            if not (found and found.outcome in PASSES and self.accepts(configuration, found.gpus))
        ]

    def accepts(self, configuration: Configuration, found_on: list[str]) -> bool:
        """Whether a result from these GPUs spares a job. Someone's own machine may have put it into the store."""
        return not self.event.in_workflow or are_as_declared(configuration.runner, Gpu.listed(found_on))
