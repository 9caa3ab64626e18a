"""--rootfs, on a small root made of this machine's programs. tests/remote has a Debian one."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from test_containment import unix_listener, with_mounts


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


def test_listeners_and_pipes_in_the_image_are_out_of_reach(user, image):
    """The host's Python lends the image a way to dial."""
    folders = [user.folder(image / name) for name in ("opt/app", "var/lib/app")]
    code = """
import os, socket
for folder in "/opt/app", "/var/lib/app":
    print(*sorted(os.listdir(folder)), socket.socket(socket.AF_UNIX).connect_ex(folder + "/s") == 0)
    try:
        os.open(folder + "/pipe", os.O_WRONLY | os.O_NONBLOCK)
        print("reached")
    except OSError:
        pass
"""
    pairs = [(Path("/", name), image / name) for name in ("usr", "lib", "lib64")
             if Path("/", name).exists()]
    for _, target in pairs:
        target.mkdir(exist_ok=True)
    with ExitStack() as stack:
        for folder in folders:
            os.mkfifo(folder / "pipe")
            user.own(folder / "pipe")
            stack.enter_context(open(os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)))
            stack.enter_context(unix_listener(user, folder / "s"))
        gate = user.serve("--approve", "all", "--rootfs", image, wrapper=with_mounts(user, *pairs))
        assert gate.submit(code, lang="python")["stdout"] == "pipe s False\n" * 2


def test_the_image_shows_neither_the_home_folder_nor_the_workspaces_secrets(user, image):
    user.write("canary", "canary")
    project = user.write(image / "srv/project/.env", "canary").parent
    wrapper = with_mounts(user, (user.home, user.folder(image / "mnt")))
    gate = user.serve("--approve", "all", "--rootfs", image, "--workspace", project,
                      wrapper=wrapper)
    code = "cat /mnt/canary /srv/project/.env; ls /mnt /home"
    assert gate.submit(code, cwd=project)["stdout"] == "/home:\n"


def test_an_interpreter_that_only_the_host_has_is_missing(me, image):
    done = me.serve("--rootfs", image).run("submit", "--lang", "python", "-c", "pass")
    assert done.returncode == 125 and f"the image {image} has no python3" in done.stderr
