"""What must hold after any crash, and the witnesses that tell without trusting the log."""

import collections
import contextlib
import ctypes
import json
import os
import re
import struct
from pathlib import Path

from harness import wait_for

LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_CHILD_SUBREAPER = 36
IN_OPEN, IN_CLOSE_NOWRITE = 0x20, 0x10
EVENT = struct.Struct("iIII")
# What an operator's command, once it has succeeded, has put in the log.
EVENTS = {"approve": "approved", "reject": "rejected", "keep": "kept", "discard": "discarded",
          "undo": "undone", "withdraw": "withdrawn"}
BROKEN = 125


@contextlib.contextmanager
def adopting_orphans():
    """Whatever outlives an engine becomes a child of this process."""
    assert LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        LIBC.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def children():
    return {int(pid) for task in Path("/proc/self/task").iterdir()
            for pid in read_if_there(task / "children").split()}


def read_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


class Witness:
    """Each script first reads a file of its own in an exposed folder, and inotify counts that."""

    def __init__(self, user, folder):
        self.user = user
        self.folder = user.folder(folder)
        self.fd = LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.watches = {}
        self.opened = collections.Counter()

    def command(self, id):
        path = self.user.write(self.folder / id, "")
        # Watching closes too keeps two opens from being merged into one event.
        watch = LIBC.inotify_add_watch(self.fd, bytes(path), IN_OPEN | IN_CLOSE_NOWRITE)
        assert watch >= 0, os.strerror(ctypes.get_errno())
        self.watches[watch] = id
        return f": < {path}\n"

    def runs(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                for watch, mask, _, _ in EVENT.iter_unpack(os.read(self.fd, 4096)):
                    self.opened[self.watches[watch]] += bool(mask & IN_OPEN)
        return +self.opened

    def close(self):
        os.close(self.fd)


class Trial:
    """Proposers and an operator at one gate, who remember all that it told them."""

    SCRIPTS = {
        "quick": "echo {id}",
        "large": "echo {id}; seq 3000\n" + "# a script too long to stay in its record\n" * 120,
        "files": "echo {id}; mkdir {id}; echo new > {id}/new; echo after > {id}.txt",
        "slow": "sleep 100 & setsid sleep 100 & wait",
    }

    def __init__(self, gate, witness):
        self.gate = gate
        self.witness = witness
        self.scripts = {}
        self.promised = collections.defaultdict(set)  # the events that the gate acknowledged
        self.checkpoints = []
        self.others = children()

    def script(self, id, kind):
        if id not in self.scripts:
            self.scripts[id] = self.witness.command(id) + self.SCRIPTS[kind].format(id=id)
            if kind == "files":
                self.gate.user.write(self.gate.workspace / f"{id}.txt", "before\n")
        return self.scripts[id]

    def start(self, id, kind=None, *words):
        """Proposes, or with no kind proposes the same again."""
        return self.gate.start("submit", "--json", "--lang", "sh", "--id", id,
                               "-c", self.script(id, kind), *words)

    def hear(self, id, proposer):
        """A proposer gets a result or a clear error."""
        out, err = proposer.communicate(timeout=60)
        if not out:
            assert proposer.returncode == BROKEN and re.match(r"signoff: \w.{10}", err), (id, err)
            return None
        result = json.loads(out)
        assert result["id"] == id
        if result["status"] != "error":
            self.promised[id].add("proposed")
        if result["status"] == "done":
            self.promised[id].add("approved")
            stopped, pruned = result["stop_reason"] != "exit", "pruned" in str(result.get("notes"))
            assert result["stdout"].startswith(id) or stopped or pruned, result
        return result

    def propose(self, id, kind=None):
        return self.hear(id, self.start(id, kind, "--no-wait"))

    def order(self, command, id):
        done = self.gate.run(command, id)
        assert done.returncode == 0 or done.stderr.startswith("signoff: "), (command, done)
        if done.returncode == 0 and command in EVENTS:
            self.promised[id].add(EVENTS[command])
        return done.returncode == 0

    def stories(self):
        stories = collections.defaultdict(list)
        for record in self.gate.records() if self.gate.log.exists() else []:
            stories[record.get("id")].append(record)
        stories.pop(None, None)
        return stories

    def check_dead_log(self):
        """With the engine gone: the log verifies as it is, and holds the decision for every run."""
        self.checkpoints += re.findall(r"\d+:[0-9a-f]{64}", self.gate.printed())
        if self.gate.log.exists():
            self.verify()
        stories = self.stories()
        for id in self.witness.runs():
            assert "approved" in [record["event"] for record in stories[id]], f"{id} ran unlogged"
        return {id for id, story in stories.items() if story and story[-1]["status"] == "running"}

    def verify(self):
        anchor = ["--expect", self.checkpoints[-1]] if self.checkpoints else []
        self.gate.run("log", "verify", *anchor, check=True)

    def check_no_orphans(self):
        ours = {process.pid for process in self.gate.user.processes if process.returncode is None}

        def orphans():
            left = children() - self.others - ours
            return [pid for pid in left if os.waitpid(pid, os.WNOHANG)[0] == 0] or left

        wait_for(lambda: not orphans(), "the dead engine's processes to end")

    def check_interrupted(self, ids):
        for id in ids:
            result = self.gate.json("wait", id)
            assert result["status"] == "error" and "interrupted" in result["message"], result

    def check_promises(self):
        stories = self.stories()
        for id, promised in self.promised.items():
            events = [record["event"] for record in stories[id]]
            events += ["withdrawn"] * ("cancelled" in events)  # a withdrawal that met a run
            assert promised <= set(events), f"{id} was told of {promised}; the log has {events}"
            assert events.count("proposed") <= 1 and events.count("approved") <= 1, (id, events)
        twice = {id: count for id, count in self.witness.runs().items() if count > 1}
        assert not twice, f"ran more than once: {twice}"

    def check_workspace(self):
        """Changes are in the workspace wholly or not at all, and as the log says."""
        stories, workspace = self.stories(), self.gate.workspace
        expected = set()
        for id in (id for id, script in self.scripts.items() if "mkdir" in script):
            events = [record["event"] for record in stories[id]]
            kept = "kept" in events and "undone" not in events
            expected |= {f"{id}.txt", id, f"{id}/new"} if kept else {f"{id}.txt"}
            assert (workspace / f"{id}.txt").read_text() == ("after\n" if kept else "before\n"), (
                id, events)
        assert {str(path.relative_to(workspace)) for path in workspace.rglob("*")} == expected

    def settle(self):
        """Sees every open proposal to its end, which shows that each is still whole."""
        def step():
            rows = [row for row in self.gate.list()
                    if row["status"] in ("pending", "running", "held")]
            for row in rows:
                slow = "sleep" in self.scripts[row["id"]]
                commands = {"pending": "reject" if slow else "approve", "held": "keep",
                            "running": "stop" if slow else None}
                if commands[row["status"]]:
                    self.order(commands[row["status"]], row["id"])
            return not rows

        wait_for(step, "every proposal to end")

    def check_settled(self):
        self.check_promises()
        self.check_workspace()
        self.verify()
        runs = self.witness.runs()
        for id, story in self.stories().items():
            if any(record.get("stop_reason") == "exit" for record in story):
                assert runs[id] == 1, f"the witness missed {id}"
