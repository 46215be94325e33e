"""The stack that comes nearest to an existing installation."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from cigen import catalog, spelling
from cigen.diagnostics import BadInput, Invalid, InvalidMatrix
from cigen.model.recipe import Recipe
from cigen.onboarding import draft as drafting
from cigen.onboarding.draft import Draft, Hardware
from cigen.onboarding.presets import this_arch
from cigen.onboarding.printouts import Printout
from cigen.plan import project
from cigen.wheels.inspection import package_of
from cigen.wording import count, listing

_TORCH = "torch"
_OTHER_NAMES = {"pytorch-triton": "triton"}
# They come with another package, and are no loss.
_IMPLIED = re.compile(r"nvidia-(cu|nv|nccl).*|cuda-.*|transformer-engine-.*|pip|setuptools|wheel")
_BLAS = {"mkl": "MKL", "open": "OpenBLAS", "nvpl": "NVPL"}


def match(root: Path, printout: Printout) -> Draft:
    recipes = project.built_in_recipes()
    version = spelling.number(printout.distributions[_TORCH])
    if version is None:
        raise BadInput(f"{printout.distributions[_TORCH][:60]} is no version of torch")
    # Only a list of packages shows that torch is the official wheel. Build settings are worth building with.
    is_official = (
        not printout.settings and not version.is_prerelease and re.fullmatch(r"cpu|cu\d+|", version.local or "")
    )
    drafts = [
        draft for prebuilt in (True, False)[not is_official :] for draft in _drafts(root, printout, recipes, prebuilt)
    ]
    found = drafting.best(root, drafts)
    return _with_flags(root, found, printout, recipes[_TORCH]) if printout.settings else found


def _drafts(root: Path, printout: Printout, recipes: dict[str, Recipe], prebuilt: bool) -> Iterator[Draft]:
    presets, arch = catalog.presets(), printout.arch or this_arch()
    packages, notes = _packages(printout, recipes, prebuilt)
    if not printout.python:
        notes.append(f"it does not say its Python, so that is {presets['python']}")
    own = Hardware.having(arch, printout.gpus, "The machine that was described")
    for cuda in [printout.cuda] if printout.cuda else presets["toolkits"]:
        settings = {"gcc": printout.gcc} if printout.gcc and not prebuilt else {}
        if printout.gpu_archs and cuda != spelling.NONE:
            settings["gpu-archs"] = json.dumps(printout.gpu_archs)
        draft = Draft("train", own, printout.python or presets["python"], cuda, packages, settings, notes=tuple(notes))
        if not printout.cuda:
            draft = draft.noting(f"it does not say its CUDA, so that is {cuda}")
        runners = [draft] if own.gpu or cuda == spelling.NONE else []
        if cuda != spelling.NONE:
            errors = (
                [problem.message for problem in draft.problems(root) if problem.severity == "error"] if own.gpu else []
            )
            why = errors[0] if errors else "it names no GPU that cigen knows"
            runners.append(draft.noting(f"the runner is an example, since {why}", hardware=Hardware.usual(arch)))
        yield from runners
        if settings:
            yield from (one.noting(f"its {listing(list(settings))} cannot be used", settings={}) for one in runners)


def _packages(printout: Printout, recipes: dict[str, Recipe], prebuilt: bool) -> tuple[dict[str, str], list[str]]:
    listed = {_TORCH: printout.distributions[_TORCH]} | printout.distributions
    packages, notes, others = {}, [], []
    for distribution, printed in listed.items():
        package, version = _OTHER_NAMES.get(distribution) or package_of(distribution, recipes), Version(printed)
        if package is None or (distribution == "transformer-engine-torch" and "transformer-engine" in listed):
            others += [distribution][: not _IMPLIED.fullmatch(distribution)]
            continue
        is_library = package in recipes[_TORCH].libraries
        if prebuilt and (is_library or package == "triton"):
            continue  # The official torch requires its own.
        release = version.base_version + (f".post{version.post}" if version.post is not None else "")
        if version.is_prerelease or not re.fullmatch(r"cpu|cu\d+|", version.local or ""):
            notes.append(
                f"{package} {printed} is no release, and may hold its maker's own changes; {release} stands in"
            )
        takes_wheel = (prebuilt and recipes[package].official) or (is_library and not recipes[package].prebuilt)
        packages[package] = f'{{version: "{release}", prebuilt: true}}' if takes_wheel else f'"{release}"'
    if printout.cudnn and "cudnn" not in packages and not prebuilt:
        notes.append(
            f"cuDNN {printout.cudnn} lacks the fourth number of a wheel's version, so torch's usual one stands in"
        )
    if others:
        notes.append(f"there is no recipe for {count(len(others), 'other package')}: {listing(sorted(others), 8)}")
    return packages, notes


def _with_flags(root: Path, draft: Draft, printout: Printout, recipe: Recipe) -> Draft:
    """Those that differ from cigen's defaults, as far as the rules take them."""
    (configuration,) = draft.plan(root).configurations.values()
    version, flags = configuration.members[_TORCH].version, dict[str, str]()
    settings = printout.settings | {"BLAS": _BLAS.get(printout.settings.get("BLAS_INFO", ""), "")}
    for name, printed in sorted(settings.items()):
        if name not in recipe.flags:
            if (
                name.startswith("USE_")
                and name != f"USE_{settings['BLAS']}"
                and spelling.switch_or_text(printed) == spelling.ON
            ):
                draft = draft.noting(f"torch's recipe has no flag {name}")
            continue
        try:
            value = recipe.flags[name].read(printed)
            if value != configuration.facts.get(f"{_TORCH}.{name}"):
                wanted = flags | {name: {spelling.ON: "true", spelling.OFF: "false"}.get(value, value)}
                entry = f'{{version: "{version}", flags: {{{", ".join(map(": ".join, wanted.items()))}}}}}'
                changed = replace(draft, packages=draft.packages | {_TORCH: entry})
                changed.plan(root)
                draft, flags = changed, wanted
        except Invalid:
            continue  # torch prints some settings without a value.
        except InvalidMatrix as error:
            draft = draft.noting(
                f"{name}={printed} is left out: {next(p for p in error.problems if p.severity == 'error').message}"
            )
    return draft
