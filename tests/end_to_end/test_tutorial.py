import os
import re
import sys

from rig.act import runner_path
from rig.tools import REPOSITORY, sh


def test_the_tutorial_runs_in_an_empty_folder_with_an_installed_wheel(wheelhouse, tmp_path):
    sh("uv", "build", "--wheel", "--out-dir", tmp_path / "dist", REPOSITORY)
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    sh("uv", "tool", "install", "--python", sys.executable, *tmp_path.glob("dist/*.whl"), env=os.environ | places)
    folder = tmp_path / "empty"
    folder.mkdir()
    script = "".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    said = sh("bash", "-euo", "pipefail", "-c", script, cwd=folder, env=env | {"PATH": runner_path(tmp_path / "bin")})
    assert re.findall(r"^(?:hello|go away)$", said, re.MULTILINE) == ["hello", "hello"]
    assert said.count("reused") == 3 and "too rude" in said
    assert (folder / ".github/workflows/cigen-promote.yml").exists()
