"""From what a build left to the wheel that is stored: repaired, verified and stamped."""

from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from cigen import catalog, spelling
from cigen.diagnostics import Failed, note, warn
from cigen.machine.compilers import Compilers
from cigen.plan.build import Build
from cigen.plan.keys import Keys
from cigen.wheels import contents, metadata, repair, verification
from cigen.wheels.contents import Contents
from cigen.wheels.stamp import Stamp, stamp
from cigen.wording import listing


def finish(
    keys: Keys, build: Build, made: Path, provided: Mapping[str, Contents], site_packages: Path, found: Compilers
) -> tuple[Path, bool]:
    """Returns the wheel, and whether it holds compiled code. `provided` are its dependencies, by package."""
    work, recipe = made.parent, keys.plan.recipe(build.package)
    requires = [*_pins(build, provided), *build.requirements]
    with contents.unpacked(made, work) as files:
        required = [*requires, *(files.distribution.requires or ())]
        account = repair.account(files, contents.installed(site_packages), required, build.toolchain.cuda)
        if library := next(filter(catalog.libraries()["one-per-process"].__contains__, account.strays), None):
            repair.adopt(made, files, library, found.programs.get("gcc", "gcc"))
            return finish(keys, build, made, provided, site_packages, found)
        if account.strays and work.name != "bundled":
            note(f"Copying {listing(account.strays)} into the wheel")
            bundled = repair.bundle(made, account, work / "bundled", found.env)
            return finish(keys, build, bundled, provided, site_packages, found)
        faults = [*verification.of_build(files, recipe, build), *_of_names(build, made)]
        if faults or account.strays:
            lines = [*faults, *(f"nothing provides {library} at run time" for library in account.strays)]
            raise Failed("the wheel is not what was asked for, and is not stored", "\n".join(lines))
        if unproven := [
            name for name in verification.unproven(files, recipe, build.flags) if build.flags[name] == spelling.ON
        ]:
            note(f"The wheel's files do not show whether these took effect: {listing(unproven, most=30)}")
        changed = repair.point_to_libraries(files, account)
        marks = Stamp(
            label=keys.label(build),
            in_version=build.recipe.label,
            requires=[*requires, *account.requirements],
            platform=files.glibc and f"manylinux_{files.glibc.replace('.', '_')}_{build.toolchain.arch}",
            ingredients={"key": keys.of(build), **keys.ingredients(build)},
        )
        (work / "stamped").mkdir()
        return stamp(made, work / "stamped", marks, {name: files.root / name for name in changed}), bool(files.binaries)


def _pins(build: Build, provided: Mapping[str, Contents]) -> list[str]:
    pins = []
    for package in sorted([*(need.package for need in build.needs), *(wheel.package for wheel in build.prebuilt)]):
        found = provided[package].distribution
        bound = f">={Version(found.version).public}" if package in build.floating else f"=={found.version}"
        pins.append(spelling.package(found.name) + bound)
    return pins


def _of_names(build: Build, made: Path) -> list[str]:
    *_, python, abi, _ = made.stem.split("-")
    declared, found = spelling.number(build.version), metadata.version(made)
    if declared and Version(found.base_version) != Version(declared.base_version):
        warn(f"the matrix says {build.package} {build.version}, and its source says {found.public}")
    if build.recipe.python_independent and abi not in ("none", "abi3"):
        return [f"it is for {python} alone, and its recipe says python-independent"]
    return []
