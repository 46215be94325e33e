"""The nodes of the graph: wheels to make, and wheels that others made."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from cigen.model.recipe import BuildSection, Edit
from cigen.model.source import Source
from cigen.plan.configuration import Configuration
from cigen.plan.toolchain import Toolchain

# These change how fast a wheel is made, never what is in it.
_SPEED_ONLY = re.compile(
    r"(\w+_)?MAX_JOBS|NVCC_THREADS|\w+_BUILD_THREADS_PER_JOB|CMAKE_BUILD_PARALLEL_LEVEL|S?CCACHE_\w+"
)


def threads(env: dict[str, str]) -> int:
    """Of each nvcc call. Memory goes by thread."""
    text = env.get("NVCC_THREADS", "")
    return max(1, int(text)) if text.isdecimal() else 1


def shaping(env: dict[str, str]) -> dict[str, str]:
    """The variables that can change a wheel."""
    return {name: value for name, value in env.items() if not _SPEED_ONLY.fullmatch(name)}


@dataclass(frozen=True)
class PrebuiltWheel:
    package: str
    name: str
    version: str
    index: str | None
    wheel: str | None
    python: str
    arch: str

    @property
    def pin(self) -> str:
        """Its name in the lock."""
        origin = self.wheel or f"{self.name}=={self.version}" + (f" from {self.index}" if self.index else "")
        return f"{origin} for {self.python} on {self.arch}"

    @property
    def is_in_project(self) -> bool:
        return self.wheel is not None and "://" not in self.wheel


@dataclass(eq=False)
class Build:
    """One wheel to make. Its runner, id and configurations are filled in once all builds are known."""

    package: str
    version: str
    source: Source
    extra_sources: tuple[tuple[str, Source], ...]
    """Each with its folder."""
    patches: tuple[str, ...]
    edits: tuple[Edit, ...]
    recipe: BuildSection
    distribution: str
    requirements: tuple[str, ...]
    """At run time, whereas `requires` are build tools."""
    dropped_requirements: tuple[str, ...]
    relaxed_requirements: tuple[str, ...]
    requires: tuple[str, ...]
    config_settings: dict[str, list[str]]
    flags: dict[str, str]
    recipe_env: dict[str, str]
    """Still with {label} and {site_packages}, which are not known yet."""
    stack_env: dict[str, str]
    toolchain: Toolchain
    python: str
    gpu_archs: tuple[str, ...]
    rebuild: int
    needs: tuple["Build", ...]
    prebuilt: tuple[PrebuiltWheel, ...]
    floating: tuple[str, ...]
    """The dependencies that may be newer at run time, because of `build-against` or a stable ABI."""
    any_label: tuple[str, ...]
    """The dependencies that may be another build of the same version at run time, because of `same-abi`."""
    build_only: tuple[str, ...]
    """The dependencies that its wheel does not require."""
    requirements_of_build_only: tuple[str, ...]
    """What it requires in their place."""
    unknown_variables: frozenset[str]
    """Those of flags that are off, and that this version does not have."""
    replaced_libraries: tuple[str, ...]
    """The dependencies that take the place of another version, which a prebuilt one pins."""
    runner: str
    built_by: "Build | None" = None
    """The build that leaves this wheel too."""
    id: str = ""
    configurations: list[Configuration] = field(default_factory=list)

    @cached_property
    def ancestors(self) -> tuple["Build", ...]:
        """Every build that it is compiled against, directly or not; each after its own needs."""
        return tuple(dict.fromkeys(b for need in self.needs for b in (*need.ancestors, need)))

    @property
    def all_prebuilt(self) -> tuple[PrebuiltWheel, ...]:
        return tuple(dict.fromkeys(wheel for build in (*self.ancestors, self) for wheel in build.prebuilt))

    @property
    def source_pin(self) -> str:
        """The source's name in the lock."""
        return source_pin(self.source, self.version)

    @property
    def git_sources(self) -> dict[str, Source]:
        """By their names in the lock."""
        sources = [self.source, *(source for _, source in self.extra_sources)]
        return {source_pin(source, ""): source for source in sources if source.git}

    @property
    def tools_pin(self) -> str:
        """The name in the lock of its build tools."""
        inputs = [*self.requires, *(f"{wheel.name}=={wheel.version}" for wheel in self.all_prebuilt)]
        origin = "" if self.source.path else f" from {self.source_pin}"
        python = "" if self.recipe.python_independent else f" for {self.python}"
        tools = f" with {' '.join(inputs)}" if inputs else ""
        for verb, names in (("without", self.recipe.drop_requires), ("relaxing", self.recipe.relax_requires)):
            tools += f" {verb} {' '.join(names)}" if names else ""
        return f"{self.package}{origin}{python} on {self.toolchain.arch}{tools}"

    def parallel_jobs(self, cores: int, memory: int) -> int:
        """As many as the cores and nine tenths of the memory allow."""
        each = threads(self.recipe_env | self.stack_env)
        return max(1, min(cores // each, int(memory * 0.9) // max(1, self.recipe.memory_per_job * each)))

    @cached_property
    def settings(self) -> dict[str, object]:
        """What decides the wheel, apart from its source and its dependencies."""
        # These count only where they are set, so that other builds keep their keys.
        rare: dict[str, object] = {
            "config-settings": self.config_settings,
            "drop-requires": list(self.recipe.drop_requires),
            "relax-requires": list(self.recipe.relax_requires),
            "built-by": self.built_by and self.built_by.package,
        }
        return {name: value for name, value in rare.items() if value} | {
            "package": self.package,
            "version": self.version,
            "flags": self.flags,
            "env": shaping(self.recipe_env | self.stack_env),
            "edits": [[edit.file, edit.replace, edit.with_] for edit in self.edits],
            "command": self.recipe.command,
            "requires": list(self.requires),
            "requirements": list(self.requirements),
            "distribution": self.distribution,
            "label": self.recipe.label,
            "subdirectory": self.source.subdirectory,
            "toolchain": self.toolchain.declared(),
            "python": None if self.recipe.python_independent else self.python,
            "gpu-archs": list(self.gpu_archs),
            "rebuild": self.rebuild,
            "floating": list(self.floating),
        }


def source_pin(source: Source, version: str) -> str:
    return f"{source.git}@{source.ref}" if source.git else source.path or f"{source.sdist}=={version}"
