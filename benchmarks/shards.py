"""Builds a part of torch cold, and then with four shards; and builds small packages for two Pythons.

Run `examples/torch/prepare source` first, and put python3.11 to python3.13 on PATH. The part is torch's core library
c10, and the protobuf that torch links. The shards run one after another, each with an empty disk cache. The critical
path is the longest of them plus the final build.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from rig.objects import many_objects
from rig.projects import ARCH, PYTHON, Project
from rig.tools import REPOSITORY, sh

SHARDS = 4
PARTS = "c10 third_party/cpuinfo/include third_party/fmt/include third_party/nlohmann/include third_party/protobuf/src"
CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(c10 CXX)
set(CMAKE_CXX_STANDARD 17)
set(C10_BUILD_SHARED_LIBS ON)
configure_file(c10/macros/cmake_macros.h.in c10/macros/cmake_macros.h)
file(GLOB sources c10/core/*.cpp c10/core/impl/*.cpp c10/mobile/*.cpp c10/util/*.cpp)
add_library(c10 STATIC ${sources})
target_compile_definitions(c10 PRIVATE FMT_HEADER_ONLY C10_BUILD_MAIN_LIB SUPPORTS_BACKTRACE=0)
file(GLOB vendored third_party/*/include)
target_include_directories(c10 PRIVATE . ${CMAKE_BINARY_DIR} ${vendored})
file(GLOB_RECURSE messages third_party/protobuf/src/*.cc)
list(FILTER messages EXCLUDE REGEX "protobuf/src/.*(test|mock|/compiler/|/util/)")
add_library(protobuf STATIC ${messages})
target_include_directories(protobuf PRIVATE third_party/protobuf/src)
install(TARGETS c10 protobuf DESTINATION c10_lib)
"""


def build(project, *options):
    """Seconds, CPU seconds, hits and misses, on a machine whose disk cache is empty."""
    with tempfile.TemporaryDirectory() as disk:
        command = [sys.executable, "-m", "cigen", "build", "--json", *options]
        started, env = time.monotonic(), os.environ | {"CIGEN_CACHE_DIR": disk}
        child = subprocess.Popen(command, cwd=project.root, env=env, stdout=subprocess.PIPE)
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
    assert status == 0, printed
    cache = json.loads(printed)["jobs"][0]["cache"]
    return [seconds, usage.ru_utime + usage.ru_stime, cache["hits"], cache["misses"]]


def with_new_remote(project, name):
    remote = project.root.with_name(f"{project.root.name}-{name}")
    remote.mkdir()
    return project.write("matrix/cache.yaml", f"cache: {{remote: {remote}}}\n")


def c10(top):
    project = Project(top / "c10").write("source/CMakeLists.txt", CMAKE)
    system = '[build-system]\nrequires = ["scikit-build-core", "ninja"]\nbuild-backend = "scikit_build_core.build"\n'
    project.write("source/pyproject.toml", f'{system}[project]\nname = "c10"\nversion = "2.6.0"\n')
    repository = REPOSITORY / "examples/torch/.prepared/pytorch.git"
    sh("sh", "-c", f"git -C {repository} archive HEAD {PARTS} | tar -x -C {project.root}/source")
    stack = {"runner": "box", "python": PYTHON, "cuda": "none", "packages": {"c10": {"rebuild": 0}}}
    runners, recipes = {"box": {"arch": ARCH, "isolation": "host"}}, {"c10": {"source": {"path": "source"}}}
    project.matrix({"runners": runners, "stacks": {"core": stack}, "recipes": recipes})

    cold = build(with_new_remote(project, "cold"))
    with_new_remote(project.edit("rebuild: 0", "rebuild: 1"), "sharded")
    shards = [build(project, f"--shard={number}/{SHARDS}") for number in range(1, SHARDS + 1)]
    last = build(project)
    rows = [["cold", *cold], *([f"shard {n}", *own] for n, own in enumerate(shards, 1)), ["final build", *last]]
    print(tabulate(rows, ["job", "seconds", "CPU seconds", "hits", "misses"], "github", floatfmt=".1f"))
    path, cpu = max(own[0] for own in shards) + last[0], sum(own[1] for own in (*shards, last))
    print(
        f"\nThe critical path is {path / cold[0]:.2f} of the cold build, for {cpu / cold[1]:.2f} times its CPU time.\n"
    )


def pythons(top):
    cmake = many_objects(top / "cmake", "cmake", 40, "none", with_python=4).edit("cache: none\n", "")
    cases = [
        ("40 files under CMake, 4 with Python.h", cmake, ("3.11", "3.12")),
        ("ujson 6.1.0", Project.example("ujson", top / "newer"), ("3.12", "3.13")),
        ("ujson 6.1.0", Project.example("ujson", top / "older"), ("3.11", "3.12")),
    ]
    rows = []
    for name, project, versions in cases:
        (file,) = project.root.glob("matrix/*")
        matrix, misses = file.read_text(), []
        with_new_remote(project, "remote")
        for python in versions:
            misses.append(build(project.write(file, matrix.replace(PYTHON, python)))[3])
        rows.append([name, " and ".join(versions), *misses, sum(misses) / misses[0]])
    print(tabulate(rows, ["compilations", "Pythons", "first", "second", "both, times one"], "github", floatfmt=".2f"))


with tempfile.TemporaryDirectory() as temporary:
    c10(Path(temporary))
    pythons(Path(temporary))
