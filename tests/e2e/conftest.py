"""Fixtures. `user` runs a test as each kind of user that the suite can be; `me`, as one."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import CHECKOUT, ORDINARY_UID, Gate, User

IS_ROOT = os.getuid() == 0

# A shell's background job ignores SIGINT, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def open_folder():
    """A temporary folder that every user can enter. Sandboxes have a /tmp of their own."""
    path = Path(tempfile.mkdtemp(prefix="signoff-test-", dir=os.environ.get("TMPDIR", "/var/tmp")))
    path.chmod(0o755)
    try:
        yield path.resolve()
    finally:
        subprocess.run(["chmod", "-R", "u+rwx", path], stderr=subprocess.DEVNULL)
        subprocess.run(["rm", "-rf", path], check=True)


base = pytest.fixture(open_folder, name="base")
binary_folder = pytest.fixture(open_folder, scope="session", name="binary_folder")


@pytest.fixture(scope="session")
def binary(binary_folder):
    """A copy of the program, since another user may be unable to enter the checkout."""
    built = os.environ.get("SIGNOFF_BINARY", CHECKOUT / "build" / "signoff")
    return Path(shutil.copy(built, binary_folder / "signoff"))


@pytest.fixture
def make_user(binary, base):
    users = []

    def make(uid, groups=()):
        users.append(User(binary, base, uid, groups))
        return users[-1]

    yield make
    for made in reversed(users):
        made.close()


@pytest.fixture
def me(make_user):
    return make_user(ORDINARY_UID if IS_ROOT else os.getuid())


@pytest.fixture(params=["ordinary", "root"] if IS_ROOT else ["ordinary"])
def user(request, make_user):
    return make_user(0) if request.param == "root" else request.getfixturevalue("me")


@pytest.fixture(params=[False, True], ids=["one-off", "session"])
def in_session(request, monkeypatch):
    """Runs a test twice: the second time, all that it submits goes to one session."""
    if request.param:
        monkeypatch.setattr(Gate, "session", "s")
    return request.param


@pytest.fixture(scope="session")
def holder(binary_folder):
    """A wrapper under which no other seccomp listener can be made."""
    program = binary_folder / "listener"
    subprocess.run(["cc", "-o", program, Path(__file__).with_name("listener.c")], check=True)
    return program
