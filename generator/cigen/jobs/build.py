"""The build job: one wheel, made in a clean environment and put into the store."""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from cigen import catalog, digests, process, spelling
from cigen.diagnostics import Failed, note, warn
from cigen.jobs.configuring import Watch
from cigen.jobs.context import Context
from cigen.jobs.finishing import finish
from cigen.machine import cache, compilers, hardware
from cigen.machine.workspace import workspace
from cigen.model.records import BuildRecord
from cigen.plan import placeholders
from cigen.plan.build import Build
from cigen.release.places import OWN_PLACES
from cigen.render import images
from cigen.resolve import downloads, environments, sources
from cigen.resolve.uv import Venv
from cigen.wheels import contents, metadata, repair, verification
from cigen.wheels.contents import Contents
from cigen.wheels.stamp import pack
from cigen.wording import duration


def check_machine(context: Context, build: Build) -> compilers.Compilers:
    """Raises Unfit."""
    if not compilers.in_image(build.toolchain) and context.places.has_shared_store:
        image = images.identity(build.toolchain)
        raise compilers.Unfit(
            f"{build.id} is built in the image {image}, and a wheel made outside it must not be shared",
            f"Run this inside it, where CIGEN_IMAGE={image}.\n{OWN_PLACES}",
        )
    return compilers.find(build.toolchain)


def run(context: Context, build: Build) -> tuple[BuildRecord, bool]:
    """The build's record, and whether it was made just now."""
    needed = [context.require(ancestor) for ancestor in build.ancestors]
    if stored := context.record(build):
        note(f"{build.id} is in the store: {stored.wheel.filename}")
        return stored, False
    started, keys = time.monotonic(), context.keys
    found = check_machine(context, build)
    if not compilers.in_image(build.toolchain):
        warn(f"{build.id} is built with this machine's toolchain, and not in its image")
    cache_program = cache.program(context.plan.matrix.cache, build.toolchain.cuda, found.env["PATH"])
    last = context.store.latest(build.id)
    note(
        f"Building {build.id} (key {keys.of(build)[:12]})"
        + (f"; the last one took {duration(last.seconds)}" if last else "")
    )
    with workspace(f"{build.package}-{digests.of_data([build.python, build.toolchain.cuda])[:6]}") as work:
        origin = sources.fetch(keys, build.source, build.version, build.python, build.toolchain.arch, work / "source")
        sources.adapt(keys, build, work / "source")
        venv = Venv.create(work / "venv", build.python, os.environ | found.env)
        attempt = _Attempt(context, build, work, venv)
        provided = attempt.install_dependencies(needed)
        compile_started = time.monotonic()
        with cache.session(
            context.plan.matrix.cache, cache_program, found, work, trusted=context.event.trusted
        ) as cached:
            made = attempt.make_wheel(found.env | cached.env)
        compile_seconds = time.monotonic() - compile_started
        file, is_compiled = finish(keys, build, made, provided, venv.site_packages, found)
        if is_compiled and cached.report and not cached.report.hits + cached.report.misses:
            mend = "Have the build compile with $CC, $CXX and $NVCC, and with -c: linking is never cached."
            warn(f"{cached.report.tool} never engaged, though the wheel holds compiled code", mend)
        record = BuildRecord(
            key=keys.of(build),
            package=build.package,
            wheel=metadata.describe(file),
            against=context.against(build.needs) or {},
            ingredients=keys.ingredients(build),
            found=origin | found.versions | {"image": os.environ.get("CIGEN_IMAGE", "none")},
            build_tools=[f"{name}=={version}" for name, version in venv.installed().items()],
            seconds=round(time.monotonic() - started, 1),
            compile_seconds=round(compile_seconds, 1),
            cache=cached.report,
        )
        standing = context.store.add_build(build.id, record, file)
    note(f"Stored {file.name}" if standing is record else "Another job stored this key first, and its wheel stands.")
    return standing, True


class _Attempt:
    def __init__(self, context: Context, build: Build, work: Path, venv: Venv) -> None:
        self.context = context
        self.build = build
        self.work = work
        self.venv = venv
        self.project = work / "source" / build.source.subdirectory
        self.provided: dict[str, str] = {}
        """Requirement lines for the wheels that it is compiled against, by project name."""

    def install_dependencies(self, needed: list[BuildRecord]) -> dict[str, Contents]:
        """Install them with the build tools. Returns them by package."""
        plan, build, names = self.context.plan, self.build, {}
        for record in needed:
            file = self.context.store.fetch(record.wheel, self.work / "needs")
            self.provided[record.wheel.name] = f"{record.wheel.name} @ {file.as_uri()}"
            names[record.package] = record.wheel.name
        for wheel in build.all_prebuilt:
            download = downloads.prebuilt(wheel, plan.root, plan.lock.wheels.get(wheel.pin))
            self.provided[download.name] = download.requirement
            names[wheel.package] = download.name
        if not self.project.is_dir():
            raise Failed(f"the source has no folder {build.source.subdirectory}")
        self._install([*([] if build.recipe.command else sources.declared_tools(self.project)), *build.requires])
        installed = contents.installed(self.venv.site_packages)
        for wheel in build.all_prebuilt:
            files, recipe = installed[names[wheel.package]], plan.recipe(wheel.package)
            for fault in verification.of_toolkit(files, recipe, build.toolchain.cuda):
                mend = "Name an index that has the right one in its `prebuilt`."
                raise Failed(f"the prebuilt {wheel.package} does not fit: {fault}", mend)
        repair.link_unversioned(installed.values())
        return {package: installed[name] for package, name in names.items()}

    def _install(self, tools: Sequence[str]) -> None:
        # The provided wheels are named each time, so that no tool can replace one of them.
        wanted = [*self.provided.values(), *environments.without(self.provided, tools)]
        pinned = self.context.plan.lock.build_tools.get(self.build.tools_pin, [])
        try:
            self.venv.install(wanted, constraints=environments.without(self.provided, pinned))
        except process.CommandFailed as error:
            relock = "\nIf the build requirements have changed, run: cigen lock" if pinned else ""
            raise Failed("the build's environment cannot be installed", error.tail + relock) from None

    def make_wheel(self, base: Mapping[str, str]) -> Path:
        build, output = self.build, self.work / "dist"
        for folder in (output, self.work / "tmp", self.work / "prefix"):
            folder.mkdir()
        env = self._env(base, output)
        watch = Watch(self.context.plan.recipe(build.package), build.flags, self.project)

        def call(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            title = f"the build of {build.package}"
            process.run(
                cmd,
                title=title,
                cwd=self.project,
                env={**env, **(extra_environ or {})},
                timeout=build.recipe.timeout,
                watch=watch,
            )

        if build.recipe.command:
            call(process.shell(build.recipe.command))
        else:
            try:
                backend = ProjectBuilder(self.project, str(self.venv.python), call)
                # This runs setup.py once, and its warnings come back as Python's and not in the log.
                with warnings.catch_warnings(record=True, action="always") as raised:
                    more = sorted(backend.get_requires_for_build("wheel"))
                for warning in raised:
                    watch(str(warning.message))
                if more:
                    self._install(more)
                backend.build("wheel", output)
            except BuildBackendException as error:
                if isinstance(error.exception, Failed):
                    raise error.exception from None
                raise Failed(f"the build backend of {build.package} failed: {error}") from None
            except BuildException as error:
                raise Failed(f"{build.package} cannot be built: {error}") from None
        if any((self.work / "prefix").iterdir()):
            pack(self.work / "prefix", output, build.distribution, str(spelling.number(build.version) or 0))
        wheels = sorted(output.glob("*.whl"))
        if len(wheels) != 1:
            raise Failed(f"the build left {len(wheels)} wheels in $CIGEN_WHEEL_DIR", "It must leave exactly one.")
        return wheels[0]

    def _env(self, base: Mapping[str, str], output: Path) -> dict[str, str]:
        build = self.build
        runner, cores, memory = self.context.plan.matrix.runners[build.runner], hardware.cores(), hardware.memory()
        jobs = build.parallel_jobs(min(cores, runner.cpus or cores), min(memory, runner.memory or memory))
        values = {"jobs": build.stack_env.get("MAX_JOBS", str(jobs)), "work": str(self.work)}
        return {
            **self.venv.activated(base),
            **{name: placeholders.fill(text, values) for name, text in catalog.env("build").items()},
            "TMPDIR": str(self.work / "tmp"),
            "CIGEN_WHEEL_DIR": str(output),
            "CIGEN_PREFIX": str(self.work / "prefix"),
            "CIGEN_VERSION": build.version,
            "CIGEN_CUDA": build.toolchain.cuda,
            "CIGEN_GPU_ARCHS": ";".join(build.gpu_archs),
            **self.context.keys.env(build, site_packages=str(self.venv.site_packages)),
        }
