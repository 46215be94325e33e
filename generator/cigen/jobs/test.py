"""The test job: a configuration's environment is frozen, installed afresh, and put through its suites."""

import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cigen import process, spelling
from cigen.diagnostics import Failed, count, is_secret, note, redact, warn
from cigen.jobs.context import Context
from cigen.machine import compilers, hardware
from cigen.machine.workspace import workspace
from cigen.model.recipe import Suite
from cigen.model.records import Environment, Evidence, Wheel
from cigen.plan.configuration import Configuration, Member
from cigen.plan.gpus import are_as_declared, declared, described
from cigen.plan.graph import resolved
from cigen.plan.keys import INSTALL
from cigen.release.places import OWN_PLACES
from cigen.resolve import downloads, environments, sources
from cigen.resolve.uv import Venv
from cigen.wheels import contents, verification

_WHAT_A_SUITE_SEES = "\nA suite sees only the files that it names or lists in `files`, and the tools in `requires`."
# These would change what a pass means, and are not in the evidence's hash.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONOPTIMIZE", "PYTEST_ADDOPTS", "VIRTUAL_ENV")


def check_machine(context: Context, configuration: Configuration) -> dict[str, str]:
    """The environment after the runner's setup. Raises Unfit."""
    tools, runner, gpus = context.plan.test_toolchain(configuration), configuration.runner, hardware.gpus()
    prepared = compilers.after_setup(tools, os.environ)
    needed = max((suite.gpus for _, suite in configuration.suites.values()), default=0)
    if len(gpus) < needed:
        message = f"the suites of {configuration.id} need {count(needed, 'GPU')}, and this machine has {len(gpus)}"
        raise compilers.Unfit(message, "Check nvidia-smi, and the runner's labels.")
    if not are_as_declared(runner, gpus):
        difference = f"{configuration.runner_name} has {declared(runner)}, and this machine has {described(gpus)}"
    elif not compilers.in_image(tools):
        difference = f"{configuration.id} is tested in its image, and this is not it"
    else:
        return prepared
    # A pass in the shared store spares the real runner its turn.
    if context.places.has_shared_store and not context.event.in_workflow:
        raise compilers.Unfit(f"{difference}, so its results must not be shared", OWN_PLACES)
    if context.event.in_workflow:
        warn(difference, "Run `cigen doctor` on this runner.")
    return prepared


def run(context: Context, configuration: Configuration, *, again: bool = False) -> bool:
    """Raises unless every suite has passed. Returns whether any had to run."""
    for build in context.plan.contents[configuration.id].builds:
        context.require(build)
    suites = context.keys.suites(configuration)
    pending = list(suites) if again else context.unproven(configuration)
    if not pending:
        note(f"{configuration.id} has passed its tests in this environment")
        return False
    prepared = check_machine(context, configuration)
    with workspace(f"test-{configuration.stack_name}") as work:
        trial = _Trial(context, configuration, work, prepared)
        faults = {}
        for name in dict.fromkeys([INSTALL, *pending]):
            note(f"Testing {configuration.id}: {name}")
            attempt = trial.install if name == INSTALL else partial(trial.suite, *configuration.suites[name])
            if fault := trial.recorded(name, suites[name], attempt):
                faults[name] = fault
                if name == INSTALL:
                    break
        if faults:
            details = "\n".join(f"{name}: {fault.message}\n{fault.mend}".strip() for name, fault in faults.items())
            raise Failed(f"{configuration.id} failed {', '.join(faults)}", details)
    return True


class _Trial:
    def __init__(self, context: Context, configuration: Configuration, work: Path, prepared: dict[str, str]) -> None:
        self.context = context
        self.configuration = configuration
        self.work = work
        self.prepared = prepared
        self.venv = Venv.create(work / "venv", configuration.python, prepared)
        self.gpus = list(map(str, hardware.gpus()))
        records = map(context.require, context.plan.contents[configuration.id].builds)
        wheels = [record.wheel for record in records]
        carried = context.store_project_wheels(configuration)
        self.files = {wheel: context.store.fetch(wheel, work / "wheels") for wheel in {*wheels, *carried}}
        self.environment = context.environment(configuration) or self._freeze()
        self.has_tools = False

    def _freeze(self) -> Environment:
        context, plan = self.context, self.context.plan
        prebuilt = {
            wheel: downloads.prebuilt(wheel, plan.root, plan.lock.wheels.get(wheel.pin))
            for wheel in plan.contents[self.configuration.id].prebuilt
            if not wheel.is_in_project
        }
        frozen = environments.freeze(self.files, prebuilt, self.configuration.requirements, self.venv.python)
        return context.store.add_environment(str(context.environment_inputs(self.configuration)), frozen)

    def recorded(self, name: str, digest: str, attempt: Callable[[], None]) -> Failed | None:
        started, fault = time.monotonic(), None
        try:
            attempt()
        except Failed as error:
            fault = error
        evidence = Evidence(
            environment=self.environment.id,
            suite=name,
            outcome="failed" if fault else "passed",
            seconds=round(time.monotonic() - started, 1),
            gpus=self.gpus,
            cause=redact(fault.message) if fault else "",
        )
        self.context.store.add_evidence(digest, evidence)
        return fault

    def _address(self, wheel: Wheel) -> str:
        return self.files[wheel].as_uri()

    def install(self) -> None:
        self.venv.install(environments.requirements(self.environment, self._address), "--require-hashes", "--exact")
        self.venv.check()
        installed, configuration = contents.installed(self.venv.site_packages), self.configuration
        faults = list(verification.of_environment(installed))
        for wheel in self.context.plan.contents[configuration.id].prebuilt:
            # Flags cannot change a prebuilt wheel, so they say what it is expected to be.
            member, files = configuration.members[wheel.package], installed.get(spelling.package(wheel.name))
            wanted = {name: given.value for name, given in member.typed_flags.items()}
            found = (
                [
                    *verification.of_toolkit(files, member.recipe, configuration.cuda),
                    *verification.of_flags(files, member.recipe, wanted),
                ]
                if files
                else []
            )
            faults += [f"{wheel.package}: {fault}" for fault in found]
        if faults:
            raise Failed(faults[0], "\n".join(faults[1:]))

    def suite(self, member: Member, suite: Suite) -> None:
        if self.has_tools:  # One suite's tools must not hide a dependency that is missing for the next.
            self.install()
        self.has_tools = bool(suite.requires)
        frozen = [f"{name}=={version}" for name, version in self.venv.installed().items()]
        self.venv.install(suite.requires, constraints=frozen)
        folder = self._folder(member, suite)
        env = {k: v for k, v in self.prepared.items() if k not in _NOT_INHERITED and not self._is_withheld(k)}
        facts = self.configuration.facts
        env |= {"CIGEN_CONFIGURATION": self.configuration.id, "CIGEN_CUDA": facts["cuda"], "CIGEN_GPU": facts["gpu"]}
        env |= {"CIGEN_GPU_ARCHS": ";".join(self.configuration.gpu_archs), **suite.env}
        try:
            process.run(
                process.shell(suite.run),
                title="its command",
                cwd=folder,
                env=self.venv.activated(env),
                timeout=suite.timeout,
            )
        except process.CommandFailed as error:
            if "No such file" in error.tail or "not found" in error.tail:
                error.mend += _WHAT_A_SUITE_SEES
            raise

    def _is_withheld(self, name: str) -> bool:
        """Tests get the secrets that the matrix lists, and no others."""
        return is_secret(name) and name not in map(str.upper, self.context.plan.matrix.github.secrets)

    def _folder(self, member: Member, suite: Suite) -> Path:
        """Only what the evidence's hash covers; and no source tree that could shadow the wheel."""
        keys, folder = self.context.keys, self.work / "suite"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if suite.upstream and member.source:
            source, configuration = self.work / f"source-{member.name}", self.configuration
            if not source.exists():
                origin = resolved(member.source, member.version)
                sources.fetch(
                    keys,
                    origin,
                    member.version,
                    configuration.python,
                    configuration.runner.arch,
                    source,
                    submodules=False,
                )
            for name in suite.upstream:
                if (source / name).is_dir():
                    shutil.copytree(source / name, folder / name, dirs_exist_ok=True)
                elif (source / name).is_file():
                    sources.copy_file(source / name, folder / name)
                else:
                    raise Failed(f"the source of {member.name} has no {name}")
        for name in keys.suite_files(suite):
            sources.copy_file(keys.plan.root / name, folder / name)
        return folder
