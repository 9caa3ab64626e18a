"""--rootfs, on a small root made of this machine's programs. tests/remote has a Debian one."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def image(base):
    root = base / "image"
    programs = [shutil.which(name, path="/bin") for name in ("sh", "cat", "ls")]
    libraries = re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))
    for path in map(Path, {*programs, *libraries}):
        copy = root / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (root / "etc").mkdir()
    (root / "etc/release").write_text("ours\n")
    return root


def test_the_image_stands_in_for_the_system_and_is_read_only(user, image):
    project = user.write("project/data", "data\n").parent
    gate = user.serve("--approve", "all", "--rootfs", image, "--workspace", project)
    result = gate.submit("cat /etc/release data; ls /bin; echo x > /tmp/x && echo x > /bin/new",
                         cwd=project)
    assert result["stdout"] == "ours\ndata\ncat\nls\nsh\n"
    assert result["exit_code"] != 0 and not (image / "bin/new").exists()
    assert gate.submit("test -e /usr/bin/env")["exit_code"] == 1


def test_a_link_in_the_image_does_not_lead_to_the_host(user, image):
    secrets = user.write("private/canary", "secret").parent
    for name in ("usr", "opt", "etc/alternatives", "etc/ssl"):
        (image / name).symlink_to(secrets)
    gate = user.serve("--approve", "all", "--rootfs", image)
    code = "for at in usr opt etc/alternatives etc/ssl; do cat /$at/canary; done; echo ran"
    assert gate.submit(code)["stdout"] == "ran\n"


def test_an_interpreter_that_only_the_host_has_is_missing(me, image):
    done = me.serve("--rootfs", image).run("submit", "--lang", "python", "-c", "pass")
    assert done.returncode == 125 and f"the image {image} has no python3" in done.stderr
