"""Base images, since no registry's is in reach."""

import shutil

from filelock import FileLock

from cigen import digests
from rig.projects import Project
from rig.tools import REPOSITORY, need, sh

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def debian():
    rootfs = REPOSITORY / ".tools/debian-12"
    with FileLock(rootfs.with_suffix(".lock")):
        if not (rootfs / "complete").exists():
            shutil.rmtree(rootfs, ignore_errors=True)
            packages = "--include=ca-certificates,python3,python3-venv,libpython3-dev"
            # In a mount namespace of its own, since it may leave /proc mounted inside the folder.
            sh("unshare", "--mount", need("debootstrap"), "--variant=minbase", packages, "bookworm", rootfs)
            shutil.rmtree(rootfs / "var/cache/apt/archives")
            shutil.copy(CERTIFICATES, rootfs / "etc/company.crt")
            (rootfs / "complete").touch()
    return rootfs


def company_base(buildah, usual_environment):
    """Debian with Python's headers, and this machine's way to its package indexes."""
    container = buildah("from", "scratch")
    buildah("add", container, debian(), "/")
    index = [f"--env={name}={value}" for name, value in usual_environment.items() if name == "PIP_INDEX_URL"]
    buildah("config", "--env=PIP_CERT=/etc/company.crt", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", *index, container)
    buildah("commit", "--rm", container, "localhost/base:bookworm")
    return "localhost/base:bookworm"


def offline_base(env, wheelhouse, folder):
    """For Docker, which has no network here: Debian with a mirror inside of all that an image's steps install."""
    mirror = REPOSITORY / ".tools/debian-12-mirror"
    with FileLock(mirror.with_suffix(".lock")):
        if not (mirror / "Packages").exists():
            (mirror / "partial").mkdir(parents=True, exist_ok=True)
            wanted = ["curl", "g++-12", "git", "libzstd-dev", "make", "python3-pip"]
            settings = [f"-oDir::State::status={debian()}/var/lib/dpkg/status", f"-oDir::Cache::archives={mirror}"]
            sh("apt-get", *settings, "install", "--download-only", "--yes", "--no-install-recommends", *wanted)
            entries = [
                f"{sh('dpkg-deb', '--field', file)}Filename: ./{file.rename(plain).name}\nSize: {plain.stat().st_size}\n"
                f"SHA256: {digests.of_file(plain)}\n"
                for file in list(mirror.glob("*.deb"))
                if (plain := file.with_name(file.name.replace("%3a", "-")))
            ]
            (mirror / "Packages").write_text("\n".join(entries))
    added = Project(folder).write("etc/apt/sources.list", "deb [trusted=yes] file:/debian-12-mirror ./\n")
    added.write("etc/dpkg/dpkg.cfg.d/quick", "force-unsafe-io\npath-exclude=/usr/share/doc/*\n")
    (folder / "wheels").mkdir()
    for name in ("uv", "sccache"):
        for wheel in wheelhouse.glob(f"{name}-*.whl"):
            shutil.copy(wheel, folder / "wheels")
    parts = f"--exclude=./etc/apt/sources.list -C {debian()} . -C {mirror.parent} {mirror.name} -C {folder} wheels"
    parts += " etc/apt/sources.list etc/dpkg/dpkg.cfg.d/quick"
    variables = "PATH=/usr/sbin:/usr/bin:/sbin:/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
    sh("sh", "-c", f"tar -c {parts} | docker import --change 'ENV {variables}' - localhost/base:bookworm", env=env)
    return "localhost/base:bookworm"
