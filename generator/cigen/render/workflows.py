"""The two workflows: an untrusted one for pull requests, and a trusted one that publishes."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from cigen.plan import jobs, selection
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration
from cigen.plan.jobs import Job
from cigen.plan.project import Plan
from cigen.render import desk, limits
from cigen.render.access import Access
from cigen.render.emit import Mapping, Value
from cigen.render.steps import CONTROL_MINUTES, TRANSFER_MINUTES, Steps, expression, literal

_IS_FORK = "github.event.pull_request && github.event.pull_request.head.repo.full_name != github.repository"


def workflows(plan: Plan) -> dict[str, Mapping]:
    """By file name."""
    name = plan.matrix.output.name
    found: dict[str, Mapping] = {}
    for filename, workflow in ((f"{name}.yml", _Workflow(plan, True)), (f"{name}-pr.yml", _Workflow(plan, False))):
        if events := workflow.events():
            title = name if workflow.trusted else f"{name} (pull request)"
            found[filename] = {"name": title, "on": events, "jobs": workflow.jobs()}
    if f"{name}.yml" in found:
        found |= desk.workflows(plan)
    common: Mapping = {"permissions": {}, "defaults": {"run": {"shell": "bash"}}}
    return {
        file: {"name": flow["name"], "on": flow["on"], **common, "jobs": flow["jobs"]} for file, flow in found.items()
    }


def secrets_by_environment(plan: Plan) -> dict[str, set[str]]:
    """Those that jobs use outside any environment stand under the empty name."""
    found: dict[str, set[str]] = {"": set()}
    for workflow in workflows(plan).values():
        for job in cast(dict[str, Mapping], workflow["jobs"]).values():
            found.setdefault(str(job.get("environment", "")), set()).update(
                re.findall(r"\{\{ *secrets\.(\w+)", str(job))
            )
    return found


def gate_name(plan: Plan, *, trusted: bool) -> str:
    """Required checks go by name, and a manual run of a few configurations must not satisfy one."""
    return f"{plan.matrix.output.name} {'release gate' if trusted else 'gate'}"


def _minutes(plan: Plan, job: Job) -> int:
    if isinstance(job.subject, Build):
        # cigen's own limit must come first: it names the cause, and leaves time to save the cache.
        return min(math.ceil(job.subject.recipe.timeout / 60) + TRANSFER_MINUTES, limits.MAX_JOB_MINUTES)
    configuration, seconds = job.configurations[0], 0
    if job.kind == "test":
        seconds = sum(suite.timeout * (1 + suite.retries) for _, suite in configuration.suites.values())
    elif job.kind == "bench":  # The warm-up comes before the budget, and the last round may start at its end.
        slowest = max(command.timeout for _, command in configuration.benchmarks.values())
        seconds = plan.benching[configuration.id].settings.budget + 4 * slowest
    return math.ceil(seconds / 60) + TRANSFER_MINUTES


@dataclass(frozen=True)
class _Workflow:
    plan: Plan
    trusted: bool

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.plan)

    @cached_property
    def access(self) -> Access:
        return Access(self.plan, self.trusted)

    @cached_property
    def work(self) -> list[Job]:
        return jobs.jobs(self.plan, self.configurations, publishing=self.trusted)

    @cached_property
    def configurations(self) -> list[Configuration]:
        plan = self.plan
        return list(plan.configurations.values()) if self.trusted else selection.for_pull_request(plan, None)

    def events(self) -> Mapping:
        triggers = self.plan.matrix.triggers
        events: Mapping = {}
        if not self.trusted:
            if pull := triggers.pull_request:
                types: list[Value] = ["opened", "synchronize", "reopened", *["labeled"][: bool(pull.labels)]]
                events = {"pull_request": {"types": types}, "merge_group": None}
            return events
        if triggers.push:
            events["push"] = {"branches": list(dict.fromkeys(triggers.push.branches))}
        if crons := dict.fromkeys(schedule.cron for schedule in selection.schedules(self.plan)):
            events["schedule"] = [{"cron": cron} for cron in crons]
        if triggers.manual:
            description = "Configuration ids, or a selector such as gpu=h100 cuda>=13. Empty for all."
            select: Mapping = {"description": description, "type": "string", "required": False}
            events["workflow_dispatch"] = {"inputs": {"select": select}}
        return events

    def jobs(self) -> Mapping:
        found: Mapping = {"plan": self._plan_job(), **{job.id: self._work_job(job) for job in self.work}}
        everything: list[Value] = list(found)
        return found | {"report": self._report_job(everything), "gate": self._gate_job(everything)}

    @cached_property
    def _control(self) -> Value:
        name = jobs.control_runner(self.plan)
        if self.trusted or name is None:
            return self.steps.runs_on(name)
        hosted, own = literal(self.plan.matrix.github.hosted), literal(json.dumps(self.steps.runs_on(name)))
        return expression(f"{_IS_FORK} && {hosted} || fromJSON({own})")

    def _run_facts(self) -> Mapping:
        return {"CIGEN_COMMITS": expression("needs.plan.outputs.commits")} if self.access.has_git_sources else {}

    def _environment(self) -> Mapping:
        return {"environment": self.plan.matrix.github.environment} if self.trusted else {}

    def _plan_job(self) -> Mapping:
        has_images = any(job.kind == "image" for job in self.work)
        wanted = {"todo": True, "images": has_images, "commits": self.access.has_git_sources}
        wanted |= dict.fromkeys(("changed", "withheld"), not self.trusted)
        env = self.access.secrets() | (self.access.registry_secrets() if has_images else {})
        return {
            "name": "plan",
            "runs-on": self._control,
            **self._environment(),
            "timeout-minutes": CONTROL_MINUTES,
            "permissions": self.access.permissions("read" if has_images else None),
            "outputs": {name: expression(f"steps.plan.outputs.{name}") for name in wanted if wanted[name]},
            "steps": [
                *self.steps.opening("plan", self.configurations, history=not self.trusted),
                self.steps.cigen("Check that the workflows are up to date", "render", "--check", env={}),
                {"id": "plan", **self.steps.cigen("List the jobs that have work", "ci", "plan", env=env)},
                *self.steps.own("plan", "after", self.configurations),
            ],
        }

    def _work_job(self, job: Job) -> Mapping:
        # A skipped need is one that had no work, so success() would be too strict.
        condition = "!cancelled() && !failure() && needs.plan.result == 'success'"
        condition += " && !contains(needs.*.result, 'cancelled')" if job.needs else ""
        in_container = bool(job.toolchain and job.toolchain.image)
        permissions = self.access.permissions("write" if job.kind == "image" else "read" if job.image else None)
        attestation = self._attestation(job)
        return {
            "name": f"{job.kind} {job.subject.id}",
            "needs": ["plan", *job.needs],
            "if": expression(f"{condition} && contains(fromJSON(needs.plan.outputs.todo), '{job.id}')"),
            "runs-on": self.steps.runs_on(job.runner),
            **({"container": self.access.container(job)} if in_container else {}),
            **self._environment(),
            **self._concurrency(job),
            "timeout-minutes": _minutes(self.plan, job),
            "permissions": permissions | ({"id-token": "write", "attestations": "write"} if attestation else {}),
            "steps": [
                *self.steps.opening(job.kind, job.configurations),
                *self._work_steps(job),
                *attestation,
                *self.steps.own(job.kind, "after", job.configurations),
                *([_HAND_BACK] if in_container else []),
            ],
        }

    def _work_steps(self, job: Job) -> list[Value]:
        env = self.access.secrets(building=job.kind == "build", publishing=job.kind == "publish") | self._run_facts()
        if job.kind == "image":
            return [
                self.steps.cigen(
                    "Build the image", "ci", "image", job.subject.id, env=env | self.access.registry_secrets()
                )
            ]
        folder = self.access.cache_folder(job) if job.kind == "build" else None
        work = self.steps.cigen(
            job.kind.capitalize(), job.kind, job.subject.id, env=env | ({"CIGEN_CACHE_DIR": folder} if folder else {})
        )
        if self._attestation(job):
            work = {"id": "build", **work}
        if not folder or not self.plan.matrix.cache.actions:
            return [work]
        stem = f"cigen-{job.id}--"
        entry: Mapping = {
            "path": folder,
            "key": f"{stem}{expression('github.run_id')}-{expression('github.run_attempt')}",
        }
        return [
            {"uses": self.steps.action("actions/cache", "/restore"), "with": entry | {"restore-keys": stem}},
            work,
            # After a failure or a timeout too: that is when the next attempt needs it most.
            {"if": expression("always()"), "uses": self.steps.action("actions/cache", "/save"), "with": entry},
        ]

    def _attestation(self, job: Job) -> list[Value]:
        if not (self.trusted and job.kind == "build" and self.plan.matrix.github.attest):
            return []
        subject: Mapping = {f"subject-{part}": expression(f"steps.build.outputs.{part}") for part in ("name", "digest")}
        return [{"name": "Attest the wheel", "uses": self.steps.action("actions/attest"), "with": subject}]

    def _concurrency(self, job: Job) -> Mapping:
        """A later push waits for a running job that it can reuse, and cancels one that it cannot.

        Trusted jobs get no group, since GitHub cancels a group's waiting job when another arrives.
        """
        if self.trusted:
            return {}
        is_changed = f"contains(fromJSON(needs.plan.outputs.changed || '[]'), '{job.id}')"
        group = f"{self.plan.matrix.output.name}-{expression('github.ref')}-{job.id}"
        return {"concurrency": {"group": group, "cancel-in-progress": expression(is_changed)}}

    def _report_job(self, everything: list[Value]) -> Mapping:
        pull = self.plan.matrix.triggers.pull_request
        comments = not self.trusted and pull is not None and pull.comment
        env = self.access.secrets() | self._run_facts() | {"CIGEN_RESULTS": expression("toJSON(needs)")}
        if comments:
            env["GITHUB_TOKEN"] = expression("github.token")
        return {
            "name": "report",
            "needs": everything,
            "if": expression("!cancelled() && needs.plan.result == 'success'"),
            "runs-on": self._control,
            **self._environment(),
            "timeout-minutes": CONTROL_MINUTES,
            "permissions": {"contents": "read", **({"pull-requests": "write"} if comments else {})},
            "steps": [
                *self.steps.opening("plan", self.configurations, history=not self.trusted),
                self.steps.cigen("Report", "ci", "report", env=env),
            ],
        }

    def _gate_job(self, everything: list[Value]) -> Mapping:
        env: Mapping = {"CIGEN_RESULTS": expression("toJSON(needs)")}
        return {
            "name": gate_name(self.plan, trusted=self.trusted),
            "needs": everything,
            "if": expression("always()"),
            "runs-on": self._control,
            "timeout-minutes": CONTROL_MINUTES,
            "permissions": {"contents": "read"},
            "steps": [
                *self.steps.opening("plan", self.configurations),
                self.steps.cigen("Check that every planned job succeeded", "ci", "gate", env=env),
            ],
        }


# Files that root left in the workspace would break the runner's next checkout.
_HAND_BACK: Mapping = {
    "name": "Hand the workspace back to the runner's user",
    "if": expression("always()"),
    "run": 'chown -R --reference="$RUNNER_TEMP" "$GITHUB_WORKSPACE" "$RUNNER_TEMP" "$HOME" || true',
}
