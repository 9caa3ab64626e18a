"""Project folders for tests: making them, serving them and comparing them."""

import hashlib
import os
import stat
from pathlib import Path

from harness import wait_for

APPROVE = ("--approve", "all")
KEEP = (*APPROVE, "--changes", "keep")


def project(user, files=(), name="project"):
    top = user.folder(name)
    for path, content in dict(files).items():
        user.write(top / path, content)
    return top


def describe(path, status):
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()
    return None


def snapshot(top, times=False):
    """Each path's type, mode, owner and content; with `times`, each file's modification time."""
    found = {}
    for folder, folders, files in os.walk(os.fsencode(top)):
        for name in folders + files:
            path = os.path.join(folder, name)
            status = os.lstat(path)
            found[os.path.relpath(path, os.fsencode(top))] = (
                stat.filemode(status.st_mode), status.st_uid, describe(path, status),
                times and stat.S_ISREG(status.st_mode) and status.st_mtime_ns)
    return found


def texts(top):
    return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*")
            if path.is_file() and not path.is_symlink()}


def hold(gate, code, *words, **options):
    """Runs a script whose changes must then wait, and returns its result so far."""
    shown = gate.reaches(gate.propose(code, *words, **options), "held", "done", "error")
    assert shown["status"] == "held", shown
    return shown


def pause_after(gate, code):
    """Starts a run and returns its id once it has done the code. It then waits to be stopped."""
    seconds = f"600.{os.getpid()}"

    def is_ours(process):
        try:
            return (process / "cmdline").read_text(errors="replace") == f"sleep\0{seconds}\0"
        except OSError:
            return False

    id = gate.propose(f"{code}; sleep {seconds}")
    wait_for(lambda: any(map(is_ours, Path("/proc").glob("[0-9]*"))), "the script")
    return id


def kinds(result):
    return {change["path"]: change["kind"] for change in result["changes"]}


def awaits_a_person(shown):
    """Changes are also `held` for the moment that a policy takes to keep them."""
    return shown["status"] == "pending" or (shown["status"] == "held" and not any(
        vote["question"] == "keep" for vote in shown["votes"]))


def settle(gate, id):
    """Waits until the proposal is over or needs a person, and returns it."""
    return wait_for(lambda: (awaits_a_person(shown := gate.show(id)) or
                             shown["status"] not in ("running", "held")) and shown)
