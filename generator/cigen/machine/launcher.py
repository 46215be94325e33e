"""Stands between a build system and a compiler, and sends compilations through the cache.

It runs for every object file, so it is a script that imports next to nothing.
Arguments: the cache program, the folder of stand-ins, that of the real compilers, then the command.
"""

import os
import sys

_COMPILES = {"-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"}
_WRITES_DEPENDENCIES = {
    "-MD",
    "-MMD",
    "--generate-dependencies-with-compile",
    "--generate-nonsystem-dependencies-with-compile",
}


def for_nvcc(arguments: list[str], env: dict[str, str], *, is_ccache: bool) -> list[str]:
    # nvcc reads these itself, where a cache would not see them change.
    extra = [env.pop(name, "") for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")]
    if any(extra):
        import shlex

        arguments = [*shlex.split(extra[0]), *arguments, *shlex.split(extra[1])]
    if not is_ccache:
        return arguments
    # ccache is told to ignore the thread count, which it can only if that is one word.
    joined: list[str] = []
    for word in arguments:
        if joined[-1:] in (["--threads"], ["-t"]):
            joined[-1] = f"--threads={word}"
        else:
            joined.append(
                f"--threads={word[2:].lstrip('=')}" if word[:2] == "-t" and word[2:].lstrip("=").isdigit() else word
            )
    # Without a list of dependencies ccache hashes `nvcc -E`, which shows the code for one GPU target alone.
    # It then returns the old object after an edit under `#if __CUDA_ARCH__ == 900`.
    if not _WRITES_DEPENDENCIES.intersection(joined):
        joined.append("-MD")
    if not any(word.startswith(("-MF", "--dependency-output")) for word in joined):
        named = next((joined[n + 1] for n, word in enumerate(joined[:-1]) if word in ("-o", "--output-file")), None)
        joined += ["-MF", f"{named or 'cigen-%d' % os.getpid()}.d"]  # noqa: UP031
    return joined


def main() -> None:
    cache, stand_ins, real, compiler, *arguments = sys.argv[1:]
    env = dict(os.environ)
    # The compiler that nvcc calls in its turn must not come back here.
    env["PATH"] = os.pathsep.join(folder for folder in env.get("PATH", "").split(os.pathsep) if folder != stand_ins)
    arguments = [word.replace(stand_ins + "/", real + "/") for word in arguments]
    command = [compiler, *arguments]
    # NCCL asks for a list of dependencies with -MM beside -dc.
    is_compilation = _COMPILES.intersection(arguments) and not {"-M", "-MM"}.intersection(arguments)
    # CMake tries the compiler out in folders with random names, which would only be misses.
    if is_compilation and "/CMakeFiles/" not in os.getcwd() + "/":  # noqa: PTH109
        if compiler.endswith("/nvcc"):
            command[1:] = for_nvcc(arguments, env, is_ccache="CCACHE_DEPEND" in env)
        command.insert(0, cache)
    os.execve(command[0], command, env)


if __name__ == "__main__":
    main()
