"""--rootfs with what debootstrap made: ordinary work runs, and the protections hold."""

import os
import socket
import subprocess

import pytest
from test_ordinary_work import own_cases

CASES = [case for case in own_cases() if not case["needs"]
         and case["language"] in ("python", "sh", "bash") and case["id"] != "system-data.py"]


@pytest.fixture(scope="module")
def image(binary_folder):
    root = binary_folder / "image"
    root.mkdir()
    subprocess.run(["tar", "-C", root, "-xf", os.environ["SIGNOFF_IMAGE"]], check=True)
    (root / "etc/pinned").write_text("pinned\n")
    return root


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_ordinary_work(user, image, case):
    project = user.folder("project")
    for path, text in case["files"].items():
        user.write(project / path, text)
    gate = user.serve("--approve", "all", "--changes", "discard", "--rootfs", image,
                      "--workspace", project)
    result = gate.submit(case["code"], f"--name={case['name']}", lang=case["language"], cwd=project)
    assert result["stdout"] == "ok\n", result["stderr"]


@pytest.mark.parametrize("place", ["here", "worker"])
def test_the_same_protections(user, image, place):
    canary = user.write("canary", "secret")
    options = ["--rootfs", image] if place == "here" else [
        "--runner", f"signoff worker --rootfs {image}"]
    gate = user.serve("--approve", "all", *options, env={"CANARY": "secret"})
    assert gate.submit("cat /etc/pinned")["stdout"] == "pinned\n"
    assert "secret" not in gate.submit(f"env; cat {canary} /proc/*/environ")["stdout"]
    assert "NoNewPrivs:\t1\nSeccomp:\t2" in gate.submit("cat /proc/self/status")["stdout"]
    for code in ("command -v make", "touch /usr/bin/new", "cat /etc/shadow", "unshare -U true"):
        assert gate.submit(code)["exit_code"] != 0, code
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()})"
        assert "ConnectionRefusedError" in gate.submit(code, lang="python")["stderr"]
