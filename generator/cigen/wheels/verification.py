"""Asked for is not built in. These find out, from a wheel's files and without a GPU."""

from collections.abc import Iterator, Mapping

from cigen import spelling
from cigen.model.recipe import Recipe
from cigen.plan.build import Build
from cigen.plan.gpus import covers
from cigen.spelling import parts
from cigen.wheels.contents import Contents


def of_flags(contents: Contents, recipe: Recipe, wanted: Mapping[str, str]) -> Iterator[str]:
    for name, value in sorted(wanted.items()):
        found = contents.flag(recipe.flags[name])
        if found is not None and found.lower() != value.lower():
            yield f"{name} is {found} in the wheel, and was to be {value}"


def unproven(contents: Contents, recipe: Recipe, wanted: Mapping[str, str]) -> list[str]:
    return sorted(name for name in wanted if contents.flag(recipe.flags[name]) is None)


def of_toolkit(contents: Contents, recipe: Recipe, cuda: str) -> Iterator[str]:
    """An index hands out whatever it has under a version, be it for the CPU or for another toolkit."""
    found = contents.answer(recipe.ingredients.get("cuda", ()))
    if found is not None and cuda != spelling.NONE and found.partition(".")[0] != cuda.partition(".")[0]:
        target = f"CUDA {found}" if found[:1].isdigit() else "the CPU alone"
        yield f"it is built for {target}, and the stack for CUDA {cuda}"


def of_build(contents: Contents, recipe: Recipe, build: Build) -> Iterator[str]:
    yield from of_flags(contents, recipe, build.flags)
    if foreign := sorted(name for name, binary in contents.binaries.items() if binary.arch != build.toolchain.arch):
        yield f"{foreign[0]} is for {contents.binaries[foreign[0]].arch}, and not for {build.toolchain.arch}"
    code = contents.device_code
    if build.gpu_archs and (code or build.recipe.device_code):
        for target in build.gpu_archs:
            capability, by_ptx = target.removesuffix("+PTX").rstrip("af"), target.endswith("+PTX")
            if not any(covers(found, capability, by_ptx=True) for found in code if by_ptx or "PTX" not in found):
                yield f"it has no device code for {target}" + f", only for {', '.join(code)}" * bool(code)
    limits = {c.runner_name: c.runner.glibc for c in build.configurations if c.runner.glibc}
    for runner, glibc in sorted(limits.items()):
        if contents.glibc and parts(contents.glibc) > parts(glibc):
            yield f"it needs glibc {contents.glibc}, and {runner} has {glibc}"


def of_environment(installed: Mapping[str, Contents]) -> Iterator[str]:
    """Two builds of one library, such as those for CUDA 12 and 13, overwrite each other without a word."""
    owners: dict[str, str] = {}
    clashes: dict[tuple[str, str], str] = {}
    for project, contents in sorted(installed.items()):
        for name in contents.names:
            if ".so" in name and owners.setdefault(name, project) != project:
                clashes.setdefault((owners[name], project), name)
    return (f"{first} and {second} both install {name}" for (first, second), name in clashes.items())
