"""A pytest plugin that does what `systemd-run --user --scope -p Delegate=yes` would.

An ordinary user's gate gets a cgroup of its own. Root's gets none, so polling is tested too.
"""

import os
import tempfile
from pathlib import Path

import pytest
from harness import User


@pytest.fixture(autouse=True)
def delegate(monkeypatch):
    spawn = User.spawn

    def spawn_in_scope(user, argv, **options):
        if user.uid == 0 or not {"serve", "doctor"} & set(argv):
            return spawn(user, argv, **options)
        scope = Path(tempfile.mkdtemp(prefix="scope-", dir="/sys/fs/cgroup"))
        for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
            user.own(scope / name)
        with open(scope / "cgroup.procs", "wb") as members:
            return spawn(user, argv, preexec_fn=lambda: os.write(members.fileno(), b"0"), **options)

    monkeypatch.setattr(User, "spawn", spawn_in_scope)
