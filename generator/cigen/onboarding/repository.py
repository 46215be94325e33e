"""A repository on GitHub, held against what its workflows need."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from cigen.diagnostics import Failed
from cigen.github import client
from cigen.github.settings import Registered, Repository, Unknown
from cigen.onboarding.findings import Finding
from cigen.plan import jobs
from cigen.plan.project import Plan
from cigen.render.workflows import gate_name, secrets_by_environment
from cigen.wording import listing

# A machine's role, an open cache or a public source makes these needless.
_OPTIONAL = re.compile(r"CIGEN_(SCRATCH_)?(S3_\w+|CACHE_CREDENTIALS|GIT_TOKEN)")


def examine(plan: Plan, name: str) -> list[Finding]:
    with client.connect(client.token()) as github:
        try:
            repository = Repository(github, name)
        except Unknown as reason:
            if reason.status == 404:
                raise Failed(f"the token sees no repository {name}") from None
            return [Finding(name, "unknown", str(reason))]
        checks = {"runners": _runners, "secrets": _secrets, "environment": _environments, "gate": _gate}
        return [finding for subject, check in checks.items() for finding in _guarded(subject, check(plan, repository))]


def _guarded(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except Unknown as reason:
        yield Finding(
            subject,
            "unknown",
            str(reason),
            "An administrator's token can tell." * (reason.status in (403, 404) and "limit" not in str(reason)),
        )


def _gathered(*questions: Callable[[], list[Registered] | set[str]]) -> tuple[list[object], str]:
    """All that can be found out, and why some of it cannot."""
    found: list[object] = []
    gap = ""
    for question in questions:
        try:
            found += question()
        except Unknown as reason:
            gap = str(reason)
    return found, gap


def _runners(plan: Plan, repository: Repository) -> Iterator[Finding]:
    listed, gap = _gathered(repository.own_runners, repository.organization_runners)
    used = {job.runner for job in jobs.jobs(plan, list(plan.configurations.values()), publishing=True)}
    for name in sorted(filter(None, used | {jobs.control_runner(plan)})):
        runner, subject = plan.matrix.runners[name], f"runner {name}"
        wanted = jobs.labels(name, runner)
        fitting = [r for r in listed if isinstance(r, Registered) and r.labels >= set(map(str.lower, wanted))]
        offline = sorted(r.name for r in fitting if not r.online)
        if len(offline) < len(fitting):
            detail = f"{len(fitting) - len(offline)} online" + f"; offline: {listing(offline)}" * bool(offline)
            yield Finding(subject, "warning" if offline else "ok", detail, "Start or remove those." * bool(offline))
        elif gap:
            yield Finding(subject, "unknown", gap)
        elif runner.deploy.kind in ("kubernetes", "slurm"):
            yield Finding(
                subject, "unknown", "none is listed, but these start on demand, and scale sets show no labels"
            )
        else:
            detail = f"all are offline: {listing(offline)}" if offline else f"none has the labels {', '.join(wanted)}"
            yield Finding(subject, "problem", detail, "Its jobs would wait for 24 hours. Start one: see docs/fleet.md.")


def _secrets(plan: Plan, repository: Repository) -> Iterator[Finding]:
    shared, used, exposed = repository.secrets(), secrets_by_environment(plan), set()
    for environment, names in used.items():
        guarded = repository.environment_secrets(environment) if environment else set()
        for name in sorted(names - {"GITHUB_TOKEN"} - (used[""] if environment else set())):
            subject = f"secret {name}" + f" in {environment}" * (
                environment not in ("", plan.matrix.github.environment)
            )
            command = f"gh secret set {name}" + f" --env {environment}" * bool(environment)
            if name in exposed:
                continue
            if environment and name.startswith("CIGEN_") and name != "CIGEN_GIT_TOKEN" and name in shared:
                exposed.add(name)
                yield Finding(
                    subject, "problem", "every pull request can read it", f"Remove it there, and run: {command}"
                )
            elif name.upper() in shared | guarded:
                yield Finding(subject, "ok", "set")
            elif _OPTIONAL.fullmatch(name):
                yield Finding(subject, "warning", "missing", f"If it is needed, run: {command}")
            else:
                yield Finding(subject, "problem", "missing", f"Run: {command}")


def _environments(plan: Plan, repository: Repository) -> Iterator[Finding]:
    promotion = plan.matrix.github.promotion
    for name in filter(None, secrets_by_environment(plan)):
        yield _branches(plan, repository, name)
        if promotion and name == promotion.environment and not promotion.unprotected:
            if repository.has_reviewers(name):
                yield Finding("promotion", "ok", "needs a reviewer's approval")
            else:
                mend = "Add some in Settings, Environments. The promotion workflow refuses to go on without."
                yield Finding("promotion", "problem", f"{name} has no required reviewer", mend)


def _branches(plan: Plan, repository: Repository, name: str) -> Finding:
    subject, found, push = f"environment {name}", repository.environment(name), plan.matrix.triggers.push
    mend = "In Settings, Environments, limit its deployment branches to the trusted ones."
    if found is None:
        return Finding(subject, "problem", "missing; the first run would create it unprotected", mend)
    if not (policy := found.get("deployment_branch_policy")):
        return Finding(subject, "problem", "any branch can use it, and so any pull request", mend)
    if not policy.get("custom_branch_policies"):
        return Finding(
            subject, "warning", "for protected branches, which is every branch while none is protected", mend
        )
    allowed, trusted = repository.deployment_branches(name), push.branches if push else (repository.default_branch,)
    if extra := [pattern for pattern in allowed if not any(fnmatchcase(pattern, branch) for branch in trusted)]:
        return Finding(subject, "problem", f"{listing(extra)} can use it too", mend)
    if not any(fnmatchcase(repository.default_branch, pattern) for pattern in allowed):
        return Finding(subject, "problem", f"{repository.default_branch} cannot use it", mend)
    return Finding(subject, "ok", f"only for {listing(allowed)}")


def _gate(plan: Plan, repository: Repository) -> Iterator[Finding]:
    if plan.matrix.triggers.pull_request is None:
        return
    name, branch = gate_name(plan, trusted=False), repository.default_branch
    required, gap = _gathered(repository.checks_of_rulesets, repository.checks_of_branch_protection)
    if name in required:
        yield Finding("gate", "ok", f"required on {branch}")
    elif gap:
        yield Finding("gate", "unknown", gap)
    else:
        yield Finding(
            "gate", "problem", f"not required on {branch}", f'Require the status check "{name}" in a ruleset.'
        )
