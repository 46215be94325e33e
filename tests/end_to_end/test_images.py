"""A generated image is really built, and a container job's steps really run in it. act cannot do that here."""

import io
import json
import os
import subprocess
import tarfile

from cigen import digests
from rig.act import REPOSITORY, pull_request
from rig.images import company_base
from rig.projects import PY, Project, pip_install
from rig.tools import sh

PLAIN = f"plain-x86-cpu-cpu-{PY}"


def test_the_quickstart_is_built_inside_its_generated_image(buildah, network, wheelhouse, usual_environment, tmp_path):
    project, store, temp = Project.example("quickstart", tmp_path / "quickstart"), tmp_path / "store", tmp_path / "temp"
    file, host = "matrix/quickstart.yaml", network.registry()
    project.edit("{arch: x86_64, isolation: host}", "{arch: x86_64}", file).edit(
        "    cuda: none\n", "    cuda: none\n    gcc: 12\n", file
    )
    project.edit(
        "    source: {path: saxpy-core}\n", "    source: {path: saxpy-core}\n    system-packages: [libzstd-dev]\n", file
    )
    images = {"base": company_base(buildah, usual_environment), "registry": f"{host}/team", "login": False}
    images = json.dumps(images | {"steps": 'echo "a  step" > /step'})
    project.append(f"store: {store}\nindex: {tmp_path}/index\ncache: sccache\nbench: false\nimages: {images}\n", file)
    jobs = project.append(
        "triggers: {push: {select: {stack: plain}}, pull-request: {select: {stack: plain}}}\n", file
    ).workflow()["jobs"]
    base = project.commit()
    push = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "push", "GITHUB_REPOSITORY": REPOSITORY}

    planned = project.json("ci", "plan", env=push)
    ((image_id, image),) = planned["images"].items()
    assert planned["todo"][0] == f"image-{image_id}" and image.startswith(f"{host}/team/builder:{image_id}-")
    project.cigen(*jobs[planned["todo"][0]]["steps"][-1]["run"].split()[1:], env=push)
    again = project.json("ci", "plan", env=push)
    assert again["todo"] == planned["todo"][1:] and again["images"][image_id].startswith(f"{image}@sha256:")

    container = buildah("from", "--tls-verify=false", image)
    for folder in (temp, tmp_path / "cigen-cache"):
        folder.mkdir()
        os.chown(folder, 1001, 1001)
    env = push | {"RUNNER_TEMP": temp, "GITHUB_PATH": temp / "path", "GITHUB_WORKSPACE": project.root, "HOME": temp}
    env |= {"UV_OFFLINE": "1", "UV_FIND_LINKS": wheelhouse}

    def inside(script, volumes=(), **more):
        mounts = [*(f"{folder}:{folder}" for folder in (project.root, temp, wheelhouse)), *volumes]
        options = [
            *(f"--volume={tmp_path / mount}" for mount in mounts),
            *(f"--env={k}={v}" for k, v in (env | more).items()),
        ]
        script = f'[ ! -e "$GITHUB_PATH" ] || PATH=$(tail -1 "$GITHUB_PATH"):$PATH\n{script}'
        return [
            "run",
            *options,
            f"--workingdir={project.root}",
            container,
            "--",
            "bash",
            "-eo",
            "pipefail",
            "-c",
            script,
        ]

    for name in again["todo"][:-1]:
        for step in jobs[name]["steps"][1:]:
            buildah(*inside(step["run"], jobs[name]["container"]["volumes"], GITHUB_JOB=name, **step.get("env", {})))
    project.cigen("publish", PLAIN, env=push)

    assert (
        sh(
            pip_install(tmp_path / "index/staging" / PLAIN / "requirements.txt", tmp_path / "user"),
            "-c",
            "import saxpy; print(saxpy.saxpy(2, [1], [1]))",
        )
        == "[3.0]\n"
    )
    records = [json.loads(record.read_text()) for record in store.glob("latest/*")]
    assert [(r["found"]["image"], r["found"]["gcc"][:2], r["cache"]["misses"]) for r in records] == [
        (image.rpartition(":")[2], "12", 1)
    ] * 2
    assert {path.stat().st_uid for top in (project.root, temp) for path in top.rglob("*") if not path.is_symlink()} == {
        1001
    }
    assert buildah(*inside("cat /step && ls /usr/include/zstd.h")) == "a  step\n/usr/include/zstd.h"

    # ccache comes from a release page, which is out of reach. This is the step that fetches and checks it.
    with tarfile.open(temp / "tool.tar.gz", "w:gz") as archive:
        entry = tarfile.TarInfo("tool-1.0/tool")
        entry.size, entry.mode = 8, 0o755
        archive.addfile(entry, io.BytesIO(b"echo hi\n"))
    fetch = f"sh /opt/cigen/provision.sh archive tool file://{temp}/tool.tar.gz %s && tool"
    assert "FAILED" in subprocess.run(["buildah", *inside(fetch % ("0" * 64))], capture_output=True, text=True).stdout
    assert buildah(*inside(fetch % digests.of_file(temp / "tool.tar.gz"))) == "hi"

    sh("chown", "-R", "0:0", project.root)
    (tmp_path / "event.json").write_text(json.dumps(pull_request(base)))
    untrusted = push | {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": str(tmp_path / "event.json")}
    project.append("# edited\n", "saxpy/setup.py").commit()
    assert project.json("ci", "plan", env=untrusted)["images"] == again["images"], "it reads the trusted image"
    project.edit("a  step", "another step", file).commit()
    ((image_id, image),) = project.json("ci", "plan", env=untrusted)["images"].items()
    assert image.startswith(f"{host}/team/builder-scratch:")
    assert "Using cache" in project.cigen("ci", "image", image_id, env=untrusted).stderr
    assert f"image-{image_id}" not in project.json("ci", "plan", env=untrusted)["todo"]
    trusted = project.json("ci", "plan", env=push)
    assert trusted["todo"][0] == f"image-{image_id}" and "scratch" not in trusted["images"][image_id]
