"""A gate whose disk can be made to fail, through faults.c."""

import errno
import os
import struct
import subprocess
from pathlib import Path

from harness import Gate

KILL = 0
KILL_TASK = -1
FOREVER = 2**62
FAILURES = {"ENOSPC": errno.ENOSPC, "EIO": errno.EIO, "kill": KILL}
PLAN = struct.Struct("6q256s")


def build_shim(folder):
    shim = folder / "faults.so"
    source = Path(__file__).with_name("faults.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
    return shim


class FaultyGate(Gate):
    """Its state folder and workspace are in `root`, and what it stores there is counted."""

    def __init__(self, user, shim, root, *gate_options):
        self.plan = user.write(f"{root.name}.plan", bytes(PLAN.size))
        self.workspace = user.folder(root / "workspace")
        env = {"LD_PRELOAD": str(shim), "FAULT_ROOT": str(root), "FAULT_PLAN": str(self.plan),
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        super().__init__(user, "--workspace", self.workspace, *gate_options, dir=root / "state",
                         env=env)
        self.log = self.dir / "audit.jsonl"

    def fail(self, first=0, last=0, number=KILL):
        """Counts calls from nothing again; those from `first` to `last` will fail."""
        with open(self.plan, "r+b") as plan:
            plan.write(struct.pack("4q", 0, first, last, number))

    def _read_plan(self):
        return PLAN.unpack(self.plan.read_bytes())

    @property
    def calls(self):
        return self._read_plan()[0]

    @property
    def failed_call(self):
        return self._read_plan()[-1].split(b"\0")[0].decode()

    def cut_power(self, random):
        """Of what the dead engine had not synced, the log keeps any amount, or none."""
        synced, size = self._read_plan()[4], self.log.stat().st_size
        os.truncate(self.log, random.choice([synced, random.randint(synced, size)]))
