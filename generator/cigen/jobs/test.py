"""The test job: a configuration's environment is frozen, installed in a clean venv, and put through its suites."""

import re
import shlex
import time
from contextlib import suppress
from pathlib import Path

from cigen import process
from cigen.diagnostics import Failed, note, redact, warn
from cigen.jobs import junit, run_checks, runner_check
from cigen.jobs.context import Context
from cigen.jobs.installation import Installation
from cigen.machine import hardware
from cigen.machine.compilers import WrongRunner
from cigen.machine.workspace import workspace
from cigen.model.records import Cases, CheckResult, Environment, SuiteOutcome, SuiteResult
from cigen.model.suite import Suite
from cigen.plan.configuration import Configuration, ResolvedPackage
from cigen.plan.keys import CHECKS, INSTALL
from cigen.wheels import checks, contents
from cigen.wording import count

_SKIPPED = 77  # The exit status with which a test says so, by Automake's convention.


class Untested(Failed):
    """The suite did not fail, and showed nothing."""


def run(context: Context, configuration: Configuration, *, again: bool = False) -> bool:
    """Raises unless every suite has passed. Returns whether any had to run."""
    context.records(configuration)
    suites = context.keys.suites(configuration) | {CHECKS: context.keys.checks(configuration)}
    pending = list(suites) if again else context.untested(configuration)
    if not pending:
        note(f"{configuration.id} has passed its tests in this environment")
        return False
    prepared = runner_check.check(context, configuration, configuration.suites.values())
    with workspace(f"test-{configuration.stack_name}") as work:
        test_run, errors = TestRun(context, configuration, work, prepared), {}
        for name in dict.fromkeys([INSTALL, *sorted(pending, key=lambda name: name != CHECKS)]):
            note(f"Testing {configuration.id}: {name}")
            if error := test_run.record(name, suites[name]):
                errors[name] = error
                if name in (INSTALL, CHECKS):
                    break
        if errors:
            details = "\n".join(f"{name}: {error.message}\n{error.hint}".strip() for name, error in errors.items())
            verb = "has not run" if all(isinstance(error, Untested) for error in errors.values()) else "failed"
            raise Failed(f"{configuration.id} {verb} {', '.join(errors)}", details)
    return True


class TestRun:
    def __init__(
        self,
        context: Context,
        configuration: Configuration,
        work: Path,
        prepared: dict[str, str],
        environment: Environment | None = None,
    ) -> None:
        self.context = context
        self.configuration = configuration
        self.work = work
        self.gpus = hardware.gpus()
        self.installation = Installation(context, work, configuration.python, prepared)
        self.environment = environment or self.installation.environment_of(configuration)
        self.has_tools = False
        self.cases: Cases | None = None
        self.check_results: list[CheckResult] = []

    def record(self, name: str, digest: str) -> Failed | None:
        """Run one suite, and store its result. Returns why it did not pass; raises if the machine is to blame."""
        started, errors = time.monotonic(), list[Failed]()
        is_suite = name in self.configuration.suites
        attempts = 1 + self.configuration.suites[name][1].retries if is_suite else 1
        for attempt in range(1, attempts + 1):
            if not (error := self.attempt(name)):
                break
            errors.append(error)
            if isinstance(error, WrongRunner | Untested):
                break
            if attempt < attempts:
                note(f"{name}: {error.message}; trying again")
        causes = [redact(error.message) for error in errors]
        # Running the job again is a retry like any other. An installation also fails when the network does.
        earlier = self.context.store.suite_result(self.environment.id, digest) if is_suite else None
        if earlier and earlier.outcome in ("failed", "flaky") and earlier.gpus == list(map(str, self.gpus)):
            causes, attempt = [earlier.cause, *causes], earlier.attempts + attempt
        outcome: SuiteOutcome = "flaky" if causes else "passed"
        if error:
            outcome = "untested" if isinstance(error, WrongRunner | Untested) else "failed"
        suite_result = SuiteResult(
            environment=self.environment.id,
            suite=name,
            outcome=outcome,
            seconds=round(time.monotonic() - started, 1),
            gpus=list(map(str, self.gpus)),
            cause=causes[-1] if causes else "",
            attempts=attempt,
            cases=self.cases,
            results=self.check_results,
        )
        self.context.store.add_suite_result(digest, suite_result)
        if outcome == "flaky":
            warn(f"{name} is flaky: it passed at attempt {attempt}")
        if isinstance(error, WrongRunner):
            raise error
        return error

    def attempt(self, name: str) -> Failed | None:
        self.cases, self.check_results = None, []
        try:
            try:
                if name == INSTALL:
                    self._install()
                elif name == CHECKS:
                    self.check_results = run_checks.of_installation(self.installation, self.configuration)
                    run_checks.conclude(self.context, self.check_results)
                else:
                    self._suite(*self.configuration.suites[name])
            finally:
                runner_check.check_still(self.gpus)  # A lost GPU is the cause, whatever the suite made of it.
        except Failed as error:
            return error
        return None

    def _install(self) -> None:
        venv, configuration = self.installation.venv, self.configuration
        self.installation.install(self.environment, configuration.packages)
        if clashes := list(checks.clashes(contents.installed(venv.site_packages))):
            raise Failed(clashes[0], "\n".join(clashes[1:]))

    def _suite(self, package: ResolvedPackage, suite: Suite) -> None:
        installation, report = self.installation, self.work / "junit.xml"
        if self.has_tools:  # One suite's tools must not hide a dependency that is missing for the next.
            installation.install(self.environment, self.configuration.packages)
        self.has_tools = bool(suite.requires)
        installation.add_tools(suite.requires)
        folder = installation.fill(self.work / "suite", self.configuration, package, suite)
        report.unlink(missing_ok=True)
        options = f"--junitxml={shlex.quote(str(report))} {suite.env.get('PYTEST_ADDOPTS', '')}".strip()
        try:
            installation.run(self.configuration, suite, folder, {"CIGEN_JUNIT": str(report), "PYTEST_ADDOPTS": options})
        except process.CommandFailed as error:
            if error.exit_status == _SKIPPED:
                raise Untested("it skipped itself", error.tail) from None
            with suppress(Failed):  # A command that was ended may leave half a report.
                self.cases = _cases(report, folder, suite)
            raise
        self.cases = cases = _cases(report, folder, suite)
        if cases is None:
            return
        if cases.failed:
            raise Failed(f"its report has {count(cases.failed, 'failure')}, though its command succeeded")
        if not cases.passed or (cases.skipped and suite.gpus and not suite.allow_skips):
            hint = "A GPU suite never passes by skipping. If these skips are meant, set allow-skips: true."
            raise Untested(
                f"{cases.skipped} of its {count(cases.skipped + cases.passed, 'test')} skipped",
                hint if cases.passed else "",
            )


def _cases(report: Path, folder: Path, suite: Suite) -> Cases | None:
    # pytest takes the last of its options, so a command that names a report of its own writes only that one.
    named = re.search(r"""--junit-?xml[= ]+['"]?([^\s'";&|]+)""", suite.run)
    if named and "CIGEN_JUNIT" not in named[1]:
        # The command may have changed its folder.
        candidates = [folder / named[1], *(file for file in folder.rglob("*") if file.name == Path(named[1]).name)]
        report = next((file for file in candidates if file.is_file()), report)
    if not report.is_file():
        if named:
            raise Untested(
                f"its report {named[1]} is not to be found", "Use --junitxml=$CIGEN_JUNIT, or no such option."
            )
        return None
    return junit.read(report)
