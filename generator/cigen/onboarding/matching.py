"""The stack that comes nearest to an existing installation."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from cigen import catalog, normalize
from cigen.diagnostics import BadInput, Invalid, InvalidMatrix
from cigen.model.recipe import Recipe
from cigen.onboarding import draft as drafting
from cigen.onboarding.draft import Draft, Hardware
from cigen.onboarding.env_report import EnvReport
from cigen.onboarding.presets import this_arch
from cigen.plan import project
from cigen.wheels.inspection import package_of
from cigen.wording import count, listing

_TORCH = "torch"
_OTHER_NAMES = {"pytorch-triton": "triton"}
# They come with another package, and are not missed.
_IMPLIED = re.compile(r"nvidia-(cu|nv|nccl).*|cuda-.*|transformer-engine-.*|pip|setuptools|wheel")
_BLAS = {"mkl": "MKL", "open": "OpenBLAS", "nvpl": "NVPL"}


def match(root: Path, report: EnvReport) -> Draft:
    recipes = project.built_in_recipes()
    version = normalize.number(report.distributions[_TORCH])
    if version is None:
        raise BadInput(f"{report.distributions[_TORCH][:60]} is not a version of torch")
    # Only a list of packages shows that torch is the official wheel. Build settings are worth building with.
    is_official = not report.settings and not version.is_prerelease and re.fullmatch(r"cpu|cu\d+|", version.local or "")
    drafts = list(_drafts(root, report, recipes, prebuilt=True)) if is_official else []
    drafts += _drafts(root, report, recipes, prebuilt=False)
    nearest = drafting.best(root, drafts)
    return _with_flags(root, nearest, report, recipes[_TORCH]) if report.settings else nearest


def _drafts(root: Path, report: EnvReport, recipes: dict[str, Recipe], prebuilt: bool) -> Iterator[Draft]:
    presets, arch = catalog.presets(), report.arch or this_arch()
    packages, notes = _packages(report, recipes, prebuilt)
    if not report.python:
        notes.append(f"it does not say its Python, so that is {presets['pythons'][0]}")
    own = Hardware.having(arch, report.gpus, "The machine that was described")
    for cuda in [report.cuda] if report.cuda else presets["toolkits"]:
        settings = {"gcc": report.gcc} if report.gcc and not prebuilt else {}
        if report.gpu_archs and cuda != normalize.NONE:
            settings["gpu-archs"] = json.dumps(report.gpu_archs)
        draft = Draft(
            "train", own, report.python or presets["pythons"][0], cuda, packages, settings, notes=tuple(notes)
        )
        if not report.cuda:
            draft = draft.noting(f"it does not say its CUDA, so that is {cuda}")
        runners = [draft] if own.gpu or cuda == normalize.NONE else []
        if cuda != normalize.NONE:
            errors = (
                [problem.message for problem in draft.problems(root) if problem.severity == "error"] if own.gpu else []
            )
            why = errors[0] if errors else "it names no GPU that cigen knows"
            runners.append(draft.noting(f"the runner is an example, since {why}", hardware=Hardware.example(arch)))
        yield from runners
        if settings:
            yield from (one.noting(f"its {listing(list(settings))} cannot be used", settings={}) for one in runners)


def _packages(report: EnvReport, recipes: dict[str, Recipe], prebuilt: bool) -> tuple[dict[str, str], list[str]]:
    listed = {_TORCH: report.distributions[_TORCH]} | report.distributions
    packages, notes, others = {}, [], []
    for distribution, printed in listed.items():
        package, version = _OTHER_NAMES.get(distribution) or package_of(distribution, recipes), Version(printed)
        if package is None or (distribution == "transformer-engine-torch" and "transformer-engine" in listed):
            if not _IMPLIED.fullmatch(distribution):
                others.append(distribution)
            continue
        is_library = package in recipes[_TORCH].libraries
        if prebuilt and (is_library or package == "triton"):
            continue  # The official torch requires its own.
        release = version.base_version + (f".post{version.post}" if version.post is not None else "")
        if version.is_prerelease or not re.fullmatch(r"cpu|cu\d+|", version.local or ""):
            notes.append(
                f"{package} {printed} is not a release, and may hold its maker's own changes; {release} is used instead"
            )
        takes_wheel = (prebuilt and recipes[package].official) or (is_library and not recipes[package].prebuilt)
        packages[package] = f'{{version: "{release}", prebuilt: true}}' if takes_wheel else f'"{release}"'
    if report.cudnn and "cudnn" not in packages and not prebuilt:
        notes.append(f"cuDNN {report.cudnn} lacks the fourth number of a wheel's version, so torch's usual one is used")
    if others:
        notes.append(f"there is no recipe for {count(len(others), 'other package')}: {listing(sorted(others), 8)}")
    return packages, notes


def _with_flags(root: Path, draft: Draft, report: EnvReport, recipe: Recipe) -> Draft:
    """Those that differ from cigen's defaults, as far as the rules take them."""
    (configuration,) = draft.plan(root).configurations.values()
    version, flags = configuration.packages[_TORCH].version, dict[str, str]()
    settings = report.settings | {"BLAS": _BLAS.get(report.settings.get("BLAS_INFO", ""), "")}
    for name, printed in sorted(settings.items()):
        if name not in recipe.flags:
            if (
                name.startswith("USE_")
                and name != f"USE_{settings['BLAS']}"
                and normalize.boolean_or_text(printed) == normalize.ON
            ):
                draft = draft.noting(f"torch's recipe has no flag {name}")
            continue
        try:
            value = recipe.flags[name].read(printed)
            if value != configuration.facts.get(f"{_TORCH}.{name}"):
                wanted = flags | {name: {normalize.ON: "true", normalize.OFF: "false"}.get(value, value)}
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
