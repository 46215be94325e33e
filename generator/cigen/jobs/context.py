"""What every job works with: the plan and its keys, the event, the store and the index."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from cigen import digests
from cigen.diagnostics import BadInput, Failed
from cigen.files import hide_from_git
from cigen.jobs.event import Event
from cigen.model.records import PASSES, BuildRecord, CheckResult, Environment, Release, Wheel
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration
from cigen.plan.keys import CHECKS, Keys
from cigen.plan.project import Plan
from cigen.plan.toolchain import Toolchain
from cigen.release.index import Index
from cigen.release.results import WRONG_GPU, Results
from cigen.release.storage import Storage
from cigen.resolve import git_remotes
from cigen.store.store import Store
from cigen.wheels import metadata


@dataclass
class Context:
    plan: Plan
    event: Event
    keys: Keys = field(init=False)
    releases: dict[Configuration, Release] = field(default_factory=dict)
    """For the configurations that stand for a release, and not for what the matrix gives now."""
    shown: set[CheckResult] = field(default_factory=set)
    """The checks' warnings that an earlier job of this process has shown."""
    is_trial: bool = False
    """For `bisect`, whose wheels are kept apart."""
    _is_pinned: bool = False
    _records: dict[Build, BuildRecord] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.event = self.event.with_triggers(self.plan.matrix.triggers)
        if self.event.is_unknown_ci and Storage(self.plan.root, self.plan.matrix).is_local:
            self.event = Event()  # There is nothing of the team's to protect.
        try:
            self.keys = Keys(self.plan, json.loads(os.environ.get("CIGEN_COMMITS") or "{}"))
        except (ValueError, TypeError):
            raise BadInput("CIGEN_COMMITS is not what the plan job of a run writes") from None

    def take_commits(self, commits: dict[str, str]) -> None:
        """From the run's plan job, so that all jobs build the same."""
        self.keys, self._is_pinned = Keys(self.plan, commits), True

    def pin_branches(self, builds: Iterable[Build]) -> None:
        """Ask the remotes where unlocked branches are, unless the run's plan job has done so for all."""
        if not (self._is_pinned or os.environ.get("CIGEN_COMMITS")):
            self.keys = Keys(self.plan, self.keys.commits | git_remotes.moving_commits(self.keys, builds))

    @property
    def commits(self) -> str:
        """The pins of this run, as CIGEN_COMMITS takes them."""
        return json.dumps(self.keys.commits, sort_keys=True)

    @cached_property
    def storage(self) -> Storage:
        plan, scratch = self.plan, None if self.event.trusted else self.event.scratch
        return Storage(plan.root, plan.matrix, self.event.in_workflow, scratch, plan.matrix_path, self.is_trial)

    @property
    def store(self) -> Store:
        return self.storage.store

    @property
    def index(self) -> Index:
        return self.storage.index

    def open_store(self) -> None:
        self.store.open_for_writing()
        hide_from_git(self.plan.root / ".cigen")

    def against(self, build: Build) -> dict[str, str] | None:
        """The hashes of the compiled wheels that it needs, or None if one is not in the store."""
        records = [self.record(need) for need in build.needs]
        return {record.package: record.compiled_sha256 for record in records if record} if all(records) else None

    def record(self, build: Build) -> BuildRecord | None:
        """That of its packaged wheel."""
        if build not in self._records:
            if (against := self.against(build)) is None:
                return None
            record = self.store.build(self.keys.of(build), against, self.keys.packaging(build))
            # An older cigen made a wheel require every dependency, so it must be packaged again to lose one.
            if record is None and not any(other.build_only for other in (*build.ancestors, build)):
                record = self.store.build(self.keys.combined(build), against)
            if record is None:
                return None
            self._records[build] = record
        return self._records[build]

    def reuse(self, build: Build, record: BuildRecord) -> None:
        """Take this wheel for the build, whatever its key is today."""
        self._records[build] = record

    def needs_compiling(self, build: Build) -> bool:
        """Not if it is stored or only to be packaged again, or if another package's build leaves its wheel."""
        if build.built_by or self.record(build):
            return False
        against = self.against(build)
        return against is None or self.store.compiled(self.keys.of(build), against) is None

    def records(self, configuration: Configuration) -> list[BuildRecord]:
        """Those of all its wheels. Raises if one is not in the store."""
        if release := self.releases.get(configuration):
            return release.builds
        return list(map(self.require, self.plan.contents[configuration.id].builds))

    def name_of(self, configuration: Configuration) -> str:
        """As a command takes it."""
        release = self.releases.get(configuration)
        return f"{configuration.id}@{release.id}" if release else configuration.id

    def require(self, build: Build) -> BuildRecord:
        if record := self.record(build):
            return record
        missing = next(b for b in (*build.ancestors, build) if not self.record(b))
        hint = f"Build it first: cigen build {missing.id}"
        if self.event.in_workflow:
            hint = "If its job succeeded, a step has changed the source since, or the runners' stores differ."
        raise Failed(f"{missing.id} is not in the store with the key {self.keys.of(missing)[:12]}", hint)

    def store_project_wheels(self, configuration: Configuration) -> list[Wheel]:
        """Prebuilt wheels among the project's files, which no index serves, travel through the store like ours."""
        files = [self.keys.project_wheel(w) for w in self.plan.contents[configuration.id].prebuilt if w.is_in_project]
        wheels = list(map(metadata.describe, files))
        for wheel, file in zip(wheels, files, strict=True):
            self.store.add_wheel(wheel, file)
        return wheels

    def environment_inputs(self, configuration: Configuration) -> str | None:
        records = [self.record(build) for build in self.plan.contents[configuration.id].builds]
        if not all(records):
            return None
        keys = {record.package: record.key for record in records if record}
        wheels = {record.package: record.wheel.sha256 for record in records if record}
        return digests.of_data([self.keys.environment(configuration) | {"builds": keys}, wheels])

    def environment(self, configuration: Configuration) -> Environment | None:
        if release := self.releases.get(configuration):
            return release.environment
        inputs = self.environment_inputs(configuration)
        return self.store.environment(inputs) if inputs else None

    def results(self, configuration: Configuration) -> Results | None:
        """None until a test job has frozen its environment."""
        environment = self.environment(configuration)
        return Results(self.keys, self.store, configuration, environment) if environment else None

    def untested(self, configuration: Configuration) -> list[str]:
        """The checks and suites that have not passed on exactly this environment."""
        results = self.results(configuration)
        if results is None:
            return [*self.keys.suites(configuration), CHECKS]
        names = [name for name, state in results.suite_states().items() if state not in self._enough]
        checked = results.checks()
        return names if checked and checked.outcome in PASSES else [*names, CHECKS]

    @property
    def _enough(self) -> tuple[str, ...]:
        """Someone's own machine may have put a pass into the store. That spares only another local job."""
        return PASSES if self.event.in_workflow else (*PASSES, WRONG_GPU)

    def configures_only(self, configurations: Iterable[Configuration]) -> bool:
        """Whether this run stops after the configure step, for all of these."""
        trigger = self.plan.matrix.triggers.pull_request
        return bool(trigger and trigger.configure_only) and self._is_unasked(configurations)

    def plans_only(self, configurations: Iterable[Configuration]) -> bool:
        """Whether this run only reports what it would do, for all of these."""
        trigger = self.plan.matrix.triggers.pull_request
        return bool(trigger and trigger.plan_only) and self._is_unasked(configurations)

    def _is_unasked(self, configurations: Iterable[Configuration]) -> bool:
        """Whether this is a pull request, and none of its labels asks for one of these."""
        trigger = self.plan.matrix.triggers.pull_request
        if self.event.name != "pull_request" or not trigger:
            return False
        asked = [chosen for label in self.event.labels for chosen in trigger.labels.get(label.lower(), ())]
        return not any(chosen.matches(c.facts) for c in configurations for chosen in asked)

    def require_same_setup(self, toolchain: Toolchain) -> None:
        """The runner's setup reads the project's own files, and not the copies that the keys are taken from."""
        for name in self.keys.setup_files(toolchain):
            file = self.plan.root / name
            if not file.is_file() or digests.of_file(file) != digests.of_file(self.plan.worktree.pinned(file)):
                raise Failed(f"{name}, which the runner's setup reads, has changed during this run", "Run it again.")
