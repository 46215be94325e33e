import pytest

from rig.native import INTO, native
from rig.objects import many_objects
from rig.tools import need

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(soft C)
set(USE_TURBO "$ENV{USE_TURBO}" CACHE BOOL "")
set(USE_SPARE "$ENV{USE_SPARE}" CACHE BOOL "")
if(USE_TURBO AND NOT EXISTS "${CMAKE_SOURCE_DIR}/turbo.h")
  message(WARNING "Could not find turbo.h")
  set(USE_TURBO OFF CACHE BOOL "" FORCE)
endif()
add_library(a SHARED a.c)
"""
FLAGS = {"USE_TURBO": {"default": True, "library": "libturbo"}, "USE_SPARE": False}


def test_it_reports_each_flag_and_compiles_and_stores_nothing(project, tmp_path):
    need("cmake")
    native(project, f"cmake -B build && cmake --build build && touch {tmp_path}/built", recipe={"flags": FLAGS})
    project.write("lib/CMakeLists.txt", CMAKE).write("lib/a.c", "#error compiled\n")
    said = project.cigen("build", "--configure-only", status=1).stderr
    assert "turned USE_TURBO off" in said and "It needs libturbo" in said and "Could not find turbo.h" in said

    (job,) = project.write("lib/turbo.h", "").json("build", "--configure-only")["jobs"]
    assert [(flag["name"], flag["asked"], flag["actual"]) for flag in job["flags"]] == [
        ("USE_SPARE", "off", "off"),
        ("USE_TURBO", "on", "on"),
    ]
    assert not (tmp_path / "built").exists() and not list(project.root.glob(".cigen/store/**/*.whl"))


@pytest.mark.parametrize(("configure", "status"), [("true", 0), ("exit 3", 1)])
def test_a_build_without_cmake_stops_at_its_first_compilation(project, tmp_path, configure, status):
    native(project, f"{configure}; $CC -c a.c && touch {tmp_path}/built && cp a.o {INTO}/lib/")
    project.cigen("build", "--configure-only", status=status)
    assert not (tmp_path / "built").exists()


def test_a_build_whose_dependency_is_not_built_is_skipped(pair):
    assert list(pair.results("build", "--configure-only").values()) == ["done", "skipped"]


def test_a_file_that_cmake_compiles_while_it_configures_does_not_end_the_step(tmp_path, wheelhouse):
    project = many_objects(tmp_path / "project", "cmake", 1, "none")
    probe = "execute_process(COMMAND ${CMAKE_C_COMPILER} ${CMAKE_SOURCE_DIR}/generate.c -o probe COMMAND_ERROR_IS_FATAL ANY)"
    project.append(f'{probe}\nmessage(FATAL_ERROR "the library is missing")\n', "many/CMakeLists.txt")
    assert "the library is missing" in project.cigen("build", "--configure-only", status=1).stderr
