"""Jobs that do not fit one workflow file are shared out over several, along connected components."""

from collections.abc import Iterable, Mapping, Sequence

from cigen.plan.jobs import Job


def split(jobs: Sequence[Job], shares: Mapping[str, float]) -> list[list[Job]]:
    """Parts whose shares add up to at most one. Each comes after those that it needs, and keeps its jobs' order."""
    parts: list[list[Job]] = []
    waiting = list(jobs)
    while waiting:
        # A component that is too large, as when all use one image, falls apart once its first jobs have gone ahead.
        groups, later = [], set()
        for component in _components(waiting):
            if sum(shares[job.id] for job in component) <= 1:
                groups.append(component)
                continue
            inside = {job.id for job in component}
            groups += [[job] for job in component if inside.isdisjoint(job.needs)]
            later |= {job for job in component if not inside.isdisjoint(job.needs)}
        room = 0.0
        for group in groups:
            share = sum(shares[job.id] for job in group)
            if share > room:
                parts.append([])
                room = 1
            parts[-1] += group
            room -= share
        waiting = [job for job in waiting if job in later]
    return parts


def _components(jobs: Sequence[Job]) -> Iterable[list[Job]]:
    """Each job comes after its needs, here and in its component."""
    homes: dict[str, list[Job]] = {}
    for job in jobs:
        met = {id(home): home for need in job.needs if (home := homes.get(need))}
        largest = max(met.values(), key=len, default=[])
        joining = [member for other in met.values() if other is not largest for member in other]
        for member in (*joining, job):
            largest.append(member)
            homes[member.id] = largest
    return {id(home): home for home in homes.values()}.values()
