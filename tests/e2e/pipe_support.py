"""What the tests of the pipe share."""

import json
import os
import re
import secrets
import select
import stat
import subprocess
from pathlib import Path

from harness import DEADLINE, wait_for

RESTING_FILES = {"alive", "inbox", "info.json", *(f".spare-{number}" for number in range(8))}


def line(code, **fields):
    return json.dumps({"code": code, "language": "sh", **fields}) + "\n"


def known(gate, id):
    """Waits until a proposal that was written to the pipe has arrived."""
    wait_for(lambda: any(record.get("id") == id for record in gate.records()), f"{id} to arrive")
    return id


def result_of(gate, id):
    return gate.json("wait", known(gate, id))


def raw_scripts(gate, count):
    """Waits for that many raw scripts, and returns their ids."""
    def arrived():
        ids = [record["id"] for record in gate.records("proposed") if record["route"] == "raw"]
        return len(ids) >= count and ids

    ids = wait_for(arrived, "a raw script")
    assert len(ids) == count
    return ids


def approve_and_wait(gate, id):
    gate.run("approve", id, check=True)
    return gate.json("wait", id)


def logged(gate, words):
    wait_for(lambda: any(words in json.dumps(record) for record in gate.records()),
             f"{words} in the log")


def next_line(stream):
    """Reads no further than the line, so that communicate() gives the rest."""
    text = b""
    while not text.endswith(b"\n"):
        assert select.select([stream], [], [], DEADLINE)[0], "nothing was printed"
        byte = os.read(stream.fileno(), 1)
        assert byte, f"it ended after {text}"
        text += byte
    return text.decode()


def waiting_id(process):
    """The id in what a waiting proposer says."""
    return re.fullmatch(r"signoff: (\S+) .*waiting for a person.*\n", next_line(process.stderr))[1]


def settles(gate):
    wait_for(lambda: set(os.listdir(gate.inbox.parent)) <= RESTING_FILES, "the calls' files to go")


class HandMadeCall:
    """A call as docs/protocol.md describes it, whose files a test may change."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.token = secrets.token_hex(16)
        self.reply, self.body, self.inputs = (self.folder / f"{self.token}.{ending}"
                                              for ending in ("reply", "body", "inputs"))

    def listen(self, mode=stat.S_ISVTX | 0o622):
        os.mkfifo(self.reply)
        self.reply.chmod(mode)
        self.replies = open(os.open(self.reply, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        return self

    def announce(self, **envelope):
        text = json.dumps({"version": 1, **envelope}) if envelope else ""
        (self.folder / "inbox").write_text(f"\x1esignoff {self.token}{text}\n")

    def answer(self):
        """The last reply, or None if the gate hung up."""
        text = b""
        with self.replies:
            while select.select([self.replies], [], [], DEADLINE)[0]:
                if not (more := self.replies.read(1 << 16)):
                    return json.loads(text.splitlines()[-1]) if text else None
                text += more
        raise AssertionError("the gate never answered")


def footprint(gate):
    """What the engine holds."""
    process = Path(f"/proc/{gate.process.pid}")
    parents = subprocess.run(["ps", "-eo", "pid=,ppid="], capture_output=True, text=True).stdout
    pairs = [tuple(map(int, row.split())) for row in parents.splitlines()]
    family = [gate.process.pid]
    for member in family:
        family += [pid for pid, parent in pairs if parent == member]
    return {
        "descriptors": len(os.listdir(process / "fd")),
        "processes": len(family),
        "mounts": len((process / "mountinfo").read_text().splitlines()),
        "memory": int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]) << 10,
    }
