"""Each setting that is in effect for a configuration or a build, and the line that it came from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from cigen.model.document import Address
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration, Member
from cigen.plan.keys import Keys

_Row = tuple[str, object, Address | str]


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    origin: str
    """file:line, or what else decided it."""


def of_configuration(keys: Keys, configuration: Configuration) -> list[Setting]:
    rows = list(_platform(keys, configuration))
    for member in configuration.members.values():
        rows += _member(configuration, member)
    for name, (member, suite) in configuration.suites.items():
        rows.append((f"test {name}", suite.run, ("recipes", member.name, "test", name.partition("/")[2], "run")))
    if benching := keys.plan.benching.get(configuration.id):
        for name, (member, command) in configuration.benchmarks.items():
            rows.append(
                (f"bench {name}", command.run, ("recipes", member.name, "bench", name.partition("/")[2], "run"))
            )
        own = configuration.stack.bench
        address = ("stacks", configuration.stack_name, "bench") if own and own.baseline else ("bench",)
        rows.append(
            ("baseline", benching.baseline, (*address, "baseline") if benching.settings.baseline else "default")
        )
    return _located(keys, rows)


def of_build(keys: Keys, build: Build) -> list[Setting]:
    """By way of the first configuration that needs it; all of them agree on what shapes the wheel."""
    configuration = build.configurations[0]
    shaping = ("arch", "python", "cuda", "gcc", "gpu-archs", "image")
    rows: list[_Row] = [
        ("key", keys.of(build), "all that follows"),
        ("runner", build.runner, ("runners", build.runner)),
    ]
    rows += [row for row in _platform(keys, configuration) if row[0] in shaping]
    rows += _member(configuration, configuration.members[build.package])
    rows += [(f"needs {need.package}", need.id, ("recipes", build.package, "needs")) for need in build.needs]
    return _located(keys, rows)


def _platform(keys: Keys, configuration: Configuration) -> Iterator[_Row]:
    stack, runner = configuration.stack, configuration.runner
    at_stack, at_runner = ("stacks", configuration.stack_name), ("runners", configuration.runner_name)
    yield "stack", configuration.stack_name, at_stack
    for name, given in configuration.axes.items():
        yield name, given.value, given.address or "default"
    for name in ("arch", "gpu", "driver", "build_on", "isolation"):
        if value := getattr(runner, name):
            key = name.replace("_", "-")
            yield key, value, (*at_runner, key) if name in runner.model_fields_set else "default"
    if configuration.gpu_archs:
        yield (
            "gpu-archs",
            configuration.gpu_archs,
            (*at_stack, "gpu-archs") if stack.gpu_archs else (*at_runner, "gpu"),
        )
    if image := keys.plan.test_toolchain(configuration).image:
        is_own = stack.image and (stack.image.use or stack.image.base)
        yield (
            "image",
            image,
            (*at_stack, "image") if is_own else ("images", "base") if keys.plan.matrix.images.base else "default",
        )
    if stack.requirements:
        yield "requirements", stack.requirements, (*at_stack, "requirements")


def _member(configuration: Configuration, member: Member) -> Iterator[_Row]:
    name, at = member.name, ("recipes", member.name)
    version = member.settings.get("version")
    yield name, member.version or "(the source's version)", version.address if version else member.address
    for setting, given in member.settings.items():
        if setting not in ("", "version") and not setting.startswith("flags.") and given.value is not None:
            yield f"{name} {setting}", given.value, given.address
    if member.prebuilt:
        return
    if "source" not in member.settings:
        yield f"{name} source", member.source, (*at, "source")
    for flag, given in sorted(member.flags.items()):
        yield f"{name}.{flag}", given.value, given.address
    env: dict[str, tuple[str, Address]] = {
        variable: (value, (*at, "build", "env", variable)) for variable, value in member.recipe.build.env.items()
    }
    yield from ((f"{name} patch", patch, (*at, "patches", n)) for n, patch in enumerate(member.recipe.patches))
    for number, case in member.cases(configuration.facts):
        here = (*at, "cases", number)
        env |= {variable: (value, (*here, "env", variable)) for variable, value in case.env.items()}
        yield from ((f"{name} patch", patch, (*here, "patches", n)) for n, patch in enumerate(case.patches))
    for variable, (value, address) in sorted(env.items()):
        if variable not in member.env:
            yield f"{name} env.{variable}", value, address


def _located(keys: Keys, rows: list[_Row]) -> list[Setting]:
    found = []
    for name, value, origin in rows:
        if not isinstance(origin, str):
            place = keys.plan.reading.locate(origin)
            origin = f"{place.file}:{place.line}"
        found.append(Setting(name, _text(value), origin))
    return found


def _text(value: object) -> str:
    if isinstance(value, BaseModel):
        given = {name: getattr(value, name) for name in type(value).model_fields if name in value.model_fields_set}
        return ", ".join(f"{name}: {_text(inner)}" for name, inner in given.items()) or "true"
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return value.strip() if isinstance(value, str) else json.dumps(value)
