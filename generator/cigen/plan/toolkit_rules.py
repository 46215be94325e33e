"""The rules that hold for every package: toolkit against GPU, driver and GCC, and builds against their machines."""

from collections.abc import Iterator, Sequence

from cigen import spelling
from cigen.model.matrix import Matrix
from cigen.model.rule import Toolkit
from cigen.plan.breach import Breach
from cigen.plan.configuration import Configuration, Member
from cigen.plan.gpus import covers
from cigen.plan.lookup import toolkit, toolkits
from cigen.spelling import is_older
from cigen.wording import listing

_COMPATIBILITY = "docs.nvidia.com/deploy/cuda-compatibility"
# By name: when each is broken, and its source.
RULES = {
    "build-against-newer": ("A package is older than its `build-against`", "github.com/pytorch/pytorch/issues/186591"),
    "cuda-unknown": ("The toolkit is not in the catalog (a warning)", "NVIDIA's release notes"),
    "driver-too-old": ("The driver is older than the toolkit's major version needs", _COMPATIBILITY),
    "fixed-variable": ("A stack's `env` changes a variable that the recipe depends on", "the recipe's `build.fixed`"),
    "flag-condition": ("A flag is turned on where it cannot take effect", "the flag's `when`"),
    "gcc-too-new": ("The stack's `gcc` is newer than the toolkit accepts", "each toolkit's crt/host_config.h"),
    "glibc-too-new": (
        "A host compiles for a runner with an older `glibc` (a warning)",
        "github.com/Dao-AILab/flash-attention/issues/1708",
    ),
    "gpu-arch-unsupported": ("The toolkit cannot compile for a GPU target", "each toolkit's `ptxas --help`"),
    "gpu-not-covered": ("No GPU target runs on the runner's GPU", "the CUDA Programming Guide"),
    "old-cuda-on-arm": (
        "CUDA before 12.5 meets an aarch64 system of your own (a warning)",
        "github.com/AOSC-Dev/aosc-os-abbs/pull/6151",
    ),
    "ptx-needs-driver": ("The GPU is reached only through PTX, with a driver older than the toolkit", _COMPATIBILITY),
    "too-little-memory": (
        "A build's jobs and threads need more memory than its runner has (a warning)",
        "github.com/Dao-AILab/flash-attention/pull/2079",
    ),
}


def breaches(matrix: Matrix, configuration: Configuration) -> Iterator[Breach]:
    for member in configuration.members.values():
        yield from _of_member(matrix, configuration, member)
    builder, runner = matrix.runners[configuration.builder_name], configuration.runner
    if builder.isolation == "host" and builder.glibc and runner.glibc and is_older(runner.glibc, builder.glibc):
        message = (
            f"{configuration.builder_name} has glibc {builder.glibc}, so its wheels may not load on {runner.glibc}"
        )
        address = ("runners", configuration.runner_name, "build-on")
        yield Breach("glibc-too-new", message, address, "Build in a container, or on an older system", (), "warning")
    cuda = configuration.cuda
    if cuda == spelling.NONE:
        return
    at_cuda = configuration.axes["cuda"].address
    if (
        runner.arch == "aarch64"
        and is_older(cuda, "12.5")
        and (configuration.stack.image or matrix.images.base or builder.isolation == "host")
    ):
        message = f"on aarch64, CUDA {cuda} cannot read the math headers of systems as new as Ubuntu 24.04"
        yield Breach("old-cuda-on-arm", message, at_cuda, "Use CUDA 12.5 or newer", ("runner", "cuda"), "warning")
    if known := toolkit(matrix, cuda):
        yield from _of_toolkit(matrix, configuration, known)
    else:
        mend = f"It knows {listing(list(toolkits(matrix)), most=30)}; add yours under toolkits"
        yield Breach(
            "cuda-unknown",
            f"CUDA {cuda} is not in the catalog, so nothing is checked against it",
            at_cuda,
            mend,
            (),
            "warning",
        )


def _of_member(matrix: Matrix, configuration: Configuration, member: Member) -> Iterator[Breach]:
    name, facts, build = member.name, configuration.facts, member.recipe.build
    for flag, given in member.typed_flags.items():
        if given.value == spelling.ON and (
            unmet := [t for t in member.recipe.flags[flag].when.terms if not t.matches(facts)]
        ):
            message = f"{name}.{flag} takes effect only with {{{unmet[0]}}}"
            yield Breach("flag-condition", message, given.address, "Remove the flag", (f"{name}.{flag}", unmet[0].name))
    against, version = spelling.number(member.build_against), spelling.number(member.version)
    if against and version and against > version:
        message = f"what is compiled against {name} {against} needs symbols that {version} lacks"
        yield Breach(
            "build-against-newer",
            message,
            member.settings["build-against"].address,
            "Build against the oldest version that runs",
        )
    if member.prebuilt:
        return
    for variable in build.fixed:
        if (given_env := member.settings.get(f"env.{variable}")) and given_env.value != build.env.get(variable):
            message = f"{name} takes only {variable}={build.env.get(variable)} for what its recipe needs"
            yield Breach("fixed-variable", message, given_env.address, "Remove it: the recipe sets it")
    memory, jobs = matrix.runners[configuration.builder_name].memory, member.env.get("MAX_JOBS", "")
    need = build.memory_per_job * threads(member.env) * (int(jobs) if jobs.isdecimal() else 1)
    if memory and need > memory:
        message = f"building {name} may take {need >> 30}GB, and {configuration.builder_name} has {memory >> 30}GB"
        mend = "Leave MAX_JOBS and NVCC_THREADS to cigen, or build on a larger runner"
        yield Breach("too-little-memory", message, member.address, mend, (), "warning")


def threads(env: dict[str, str]) -> int:
    """Of each nvcc call. Memory goes by thread."""
    text = env.get("NVCC_THREADS", "")
    return max(1, int(text)) if text.isdecimal() else 1


def _of_toolkit(matrix: Matrix, configuration: Configuration, known: Toolkit) -> Iterator[Breach]:
    cuda, runner, name, stack = configuration.cuda, configuration.runner, configuration.runner_name, configuration.stack
    at_cuda, at_stack = configuration.axes["cuda"].address, ("stacks", configuration.stack_name)
    if runner.driver and is_older(runner.driver, known.oldest_driver):
        message = f"CUDA {cuda} needs driver {known.oldest_driver} or newer, and {name} has {runner.driver}"
        yield Breach("driver-too-old", message, at_cuda, "Update the driver", ("runner", "cuda"))
    if stack.gcc and int(stack.gcc) > known.newest_gcc:
        message = f"CUDA {cuda} accepts GCC up to {known.newest_gcc}, and the stack asks for {stack.gcc}"
        yield Breach("gcc-too-new", message, (*at_stack, "gcc"), f"Set gcc: {known.newest_gcc}", ("cuda",))
    for code in (target.removesuffix("+PTX") for target in configuration.gpu_archs):
        if code not in known.targets:
            able = [version for version, other in toolkits(matrix).items() if code in other.targets]
            mend = f"Use CUDA {able[0]} to {able[-1]}" if able else "Choose another target"
            message = f"CUDA {cuda} cannot compile for {code}" + f", the {runner.gpu} of {name}" * (not stack.gpu_archs)
            yield Breach(
                "gpu-arch-unsupported", message, at_cuda, mend, ("cuda",) if stack.gpu_archs else ("runner", "cuda")
            )
    yield from _of_coverage(configuration, configuration.gpu_archs, known)


def _of_coverage(configuration: Configuration, targets: Sequence[str], known: Toolkit) -> Iterator[Breach]:
    runner, name, capability = configuration.runner, configuration.runner_name, configuration.facts.get("capability")
    if not capability or any(covers(target, capability, by_ptx=False) for target in targets):
        return
    address, mend = ("stacks", configuration.stack_name, "gpu-archs"), f'Add "{capability}" to gpu-archs'
    without_ptx = [m.name for m in configuration.members.values() if not m.prebuilt and not m.recipe.build.ptx]
    if without_ptx or not any(covers(target, capability, by_ptx=True) for target in targets):
        code = f"{without_ptx[0]} makes no PTX, and its code" if without_ptx else "code"
        message = f"{code} for {', '.join(targets)} does not run on the {runner.gpu} of {name}"
        yield Breach("gpu-not-covered", message, address, mend, ("runner",))
    elif runner.driver and known.bundled_driver and is_older(runner.driver, known.bundled_driver):
        message = (
            f"the {runner.gpu} of {name} is reached only through PTX, which for CUDA {configuration.cuda} needs "
            f"driver {known.bundled_driver}, not {runner.driver}"
        )
        yield Breach("ptx-needs-driver", message, address, mend, ("runner", "cuda"))
