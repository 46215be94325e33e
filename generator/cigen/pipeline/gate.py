"""The one check that GitHub requires. GitHub counts a skipped job as passed; the gate does not."""

import json
from dataclasses import dataclass

from cigen.diagnostics import BadInput, Failed
from cigen.wording import count

_WORDS = {"failure": "failed", "cancelled": "was cancelled", "skipped": "was skipped, though it had work"}


@dataclass(frozen=True)
class Results:
    by_job: dict[str, str]
    todo: list[str]
    withheld: int
    """How many jobs a fork's pull request needs, and may not have."""
    held: int = 0
    """How many jobs of a part wait for one in an earlier part that did not succeed."""


def parse(needs: str) -> Results:
    """From `toJSON(needs)`."""
    try:
        jobs = json.loads(needs)
        by_job = {job: str(facts.get("result")) for job, facts in jobs.items()}
        if by_job["plan"] != "success":
            return Results(by_job, [], 0)
        outputs = jobs["plan"]["outputs"]
        return Results(
            by_job, list(json.loads(outputs["todo"])), *(int(outputs.get(name) or 0) for name in ("withheld", "held"))
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        mend = "It must be toJSON(needs), with the first job's list. GitHub drops an output that holds a secret."
        raise BadInput("CIGEN_RESULTS does not say which jobs had work", mend) from None


def faults(results: Results) -> dict[str, str]:
    wanted = {"plan", *results.todo}
    return {
        job: _WORDS.get(result, "did not run")
        for job, result in (dict.fromkeys(sorted(wanted), "") | results.by_job).items()
        if result != "success" and (job in wanted or result != "skipped")
    }


def check(results: Results, pull_request: int | None) -> None:
    if found := faults(results):
        lines = [f"{job} {what}" for job, what in sorted(found.items(), key=lambda item: item[1] != "failed")]
        raise Failed(f"{count(len(found), 'job')} did not succeed", "\n".join(lines))
    if results.held:
        raise Failed(f"{count(results.held, 'job')} could not start, since a job of an earlier part did not succeed")
    if results.withheld:
        message = f"this change needs {count(results.withheld, 'job')} on self-hosted runners, which forks do not get"
        raise Failed(message, how_to_start(pull_request))


def how_to_start(pull_request: int | None) -> str:
    branch = f"pr-{pull_request}"
    return (
        "A maintainer who has read the change starts them from a branch of this repository:\n"
        f"  git fetch origin pull/{pull_request}/head && git push origin FETCH_HEAD:refs/heads/{branch}\n"
        f"  gh pr create --head {branch} --fill"
    )
