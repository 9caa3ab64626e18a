"""The official TypeScript clients, one for each era of the protocol."""

import os
from pathlib import Path

import pytest


@pytest.mark.parametrize("era", ["handshake", "stateless"])
def test_official_client(me, era):
    gate = me.serve("--changes", "keep")
    env = {"SIGNOFF_DIR": str(gate.dir),
           "SIGNOFF_AGENT_PACKAGES": os.environ["SIGNOFF_AGENT_PACKAGES"]}
    done = me.call(["node", Path(__file__).with_name("sdk_client.mjs"), me.binary, era], env=env,
                   check=True)
    assert done.stdout == "all well\n"
