"""The real agents run as whoever started the suite, with a throw-away home and no route out."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import User


@pytest.fixture
def me():
    assert Path("/proc/net/route").read_text().count("\n") <= 1, "run these by `make test-agents`"
    assert "lo" in dict(socket.if_nameindex()).values()
    base = tempfile.mkdtemp(prefix="signoff-agents-", dir="/var/tmp")
    os.chmod(base, 0o755)
    user = User(os.environ["SIGNOFF_BINARY"], base, os.getuid())
    user.env["PATH"] += f":{Path(shutil.which('node')).parent}"
    yield user
    user.close()
    subprocess.run(["rm", "-rf", base])
