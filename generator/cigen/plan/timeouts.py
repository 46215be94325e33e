"""How long GitHub lets each job run. cigen's own limits come first, since they name the cause."""

import math
from collections.abc import Iterable

from cigen.diagnostics import BadInput
from cigen.model.suite import Suite
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration
from cigen.plan.jobs import Job
from cigen.plan.naming import job_id
from cigen.plan.project import Plan

CONTROL_MINUTES = 30
TRANSFER_MINUTES = 120  # For fetching, installing or publishing wheels of several gigabytes.
MAX_MINUTES = 5 * 24 * 60


def minutes(plan: Plan, job: Job) -> int:
    configuration, seconds = job.configurations[0], 0
    if isinstance(job.subject, Build):
        seconds = job.subject.recipe.timeout
    elif job.kind == "test":
        seconds = _test_seconds(configuration)
    elif job.kind == "bench":  # The warm-up comes before the budget, and the last round may start at its end.
        one_round = 2 * sum(command.timeout for _, command in configuration.benchmarks.values())
        seconds = plan.bench_plans[configuration.id].settings.budget + 2 * one_round
    return min(_with_transfers(seconds), MAX_MINUTES)


def check(plan: Plan) -> None:
    """A build that is cut off resumes from the compiler cache. Tests would never get to the end."""
    recipes = [*plan.matrix.recipes.values(), *(stack.as_recipe for stack in plan.matrix.stacks.values())]
    every = [suite for recipe in recipes for suite in recipe.test.values()]
    if _with_transfers(_seconds(every)) <= MAX_MINUTES:
        return
    for configuration in plan.configurations.values():
        if (needed := _with_transfers(_test_seconds(configuration))) > MAX_MINUTES:
            name = job_id("test", configuration.id)
            message = f"{name} may take {needed:,} minutes, and GitHub ends a job after five days"
            raise BadInput(message, "Shorten its timeouts.")


def _test_seconds(configuration: Configuration) -> int:
    return _seconds(suite for _, suite in configuration.suites.values())


def _seconds(suites: Iterable[Suite]) -> int:
    return sum(suite.timeout * (1 + suite.retries) for suite in suites)


def _with_transfers(seconds: int) -> int:
    return math.ceil(seconds / 60) + TRANSFER_MINUTES
