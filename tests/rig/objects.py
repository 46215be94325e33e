"""Projects with many object files, for shards and for the order of builds."""

from rig.projects import ARCH, PYTHON, Project

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(many C)
add_executable(generate generate.c)
add_custom_command(OUTPUT made.h COMMAND generate > made.h DEPENDS generate)
file(GLOB sources src/*.c)
add_library(many SHARED ${sources} made.h)
target_include_directories(many PRIVATE ${CMAKE_BINARY_DIR})
add_library(unwanted EXCLUDE_FROM_ALL unwanted.c)
install(TARGETS many DESTINATION many)
"""
SETUP = """
from glob import glob
from setuptools import Extension, setup
sources = sorted(glob("src/*.c"))
setup(ext_modules=[Extension("many.a", sources[::2]), Extension("many.b", sources[1::2])], packages=["many"])
"""
MAKEFILE = """
lib.so: $(patsubst %.c,%.o,$(wildcard src/*.c))
\t$(CC) -shared -o $@ $^
src/%.o: src/%.c made.h
\t$(CC) -fPIC -I. -c $< -o $@
made.h: generate
\t./generate > $@
generate: generate.o
"""
_BACKENDS = {
    "cmake": ("scikit-build-core", "scikit_build_core.build"),
    "setuptools": ("setuptools", "setuptools.build_meta"),
}


def many_objects(root, system, files, cache, with_python=0, **runner):
    """Its first sources include Python's headers. With CMake and make, all include one that a program generates."""
    project = Project(root).write("many/many/__init__.py", "").write("many/unwanted.c", "#error\n")
    project.write("many/generate.c", '#include <stdio.h>\nint main(void) { puts("#define MADE 1"); return 0; }\n')
    for number in range(files):
        header = "<Python.h>" if number < with_python else "<stdio.h>" if system == "setuptools" else '"made.h"'
        project.write(f"many/src/f{number:02}.c", f"#include {header}\nint f{number}(void) {{ return {number}; }}\n")
    python = "find_package(Python COMPONENTS Development.Module)\ntarget_link_libraries(many PRIVATE Python::Module)\n"
    project.write("many/CMakeLists.txt", CMAKE + python if with_python else CMAKE).write(
        "many/Makefile", MAKEFILE.encode()
    )
    recipe = {"source": {"path": "many"}}
    if system == "make":
        recipe["build"] = {"command": 'make && cp lib.so "$CIGEN_PREFIX"'}
    else:
        tool, backend = _BACKENDS[system]
        text = f'[build-system]\nrequires = ["{tool}", "ninja"]\nbuild-backend = "{backend}"\n'
        project.write("many/pyproject.toml", f'{text}[project]\nname = "many"\nversion = "1.0"\n').write(
            "many/setup.py", SETUP
        )
    stack = {"runner": "box", "python": PYTHON, "cuda": "none", "packages": {"many": {}}}
    runners = {"box": {"arch": ARCH, "isolation": "host", **runner}}
    return project.matrix({"cache": cache, "runners": runners, "stacks": {"app": stack}, "recipes": {"many": recipe}})
