"""Has signoff 0.1.0 write one of everything that it stores, and packs that for test_upgrade.py.

    python3 tests/e2e/old_state.py OLD_BINARY tests/e2e/state-0.1.0.tar.gz

The archive holds a home folder with the settings, the state folder and the workspace, and
said.json: what that version itself said about them.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from harness import ORDINARY_UID, Gate, User

HOME = "/mnt"
PROJECT = f"{HOME}/project"
SETTINGS = {
    "version": 1, "timeout": "2m", "cpus": 1, "interpreter": {"sh": "/bin/sh"},
    "policy": [{"category": "privilege", "action": "reject", "message": "Nothing needs root."}],
    "workspaces": {"~/project": {"git": True, "scratch": ["cache"], "hide": ["payroll"],
                                 "env": {"REGION": "north"}}},
}
FILES = {"notes": "one\n", "old-name": "moved whole\n" * 3, "doomed": "gone soon\n",
         "report": "first\n", "shared": "base\n", "payroll": "private\n", ".gitignore": "cache\n"}
LONG_SCRIPT = "seq 1100\n" + "# padding\n" * 500
CHANGE_FILES = ("echo two >>notes; mv old-name new-name; rm doomed; mkdir made; "
                "seq 1200 >made/long; chmod 755 made/long; ln -s ../notes made/link")


class RelocatedUser(User):
    """Stored state names paths and a uid. These programs see the same ones on every machine."""

    def spawn(self, argv, env=None, **options):
        relocate = (f'mount --bind "$0" {HOME} && cd {PROJECT} && exec unshare '
                    f'--map-user={ORDINARY_UID} --map-group={ORDINARY_UID} "$@"')
        return super().spawn(["unshare", "-rm", "sh", "-c", relocate, self.home, *argv],
                             env={"HOME": HOME, **(env or {})}, **options)

    def install(self, binary):
        self.write("signoff", Path(binary).read_bytes(), 0o755)
        self.binary = f"{HOME}/signoff"

    def shell(self, code, **options):
        return self.call(["sh", "-ec", code], check=True, **options).stdout


def relocated_user(binary, base):
    user = RelocatedUser(binary, base, os.getuid() or ORDINARY_UID)
    user.folder("project")
    user.install(binary)
    return user


def project_gate(user):
    """An empty --dir leaves signoff to find the workspace's own state folder."""
    gate = Gate(user, "--workspace", PROJECT)
    gate.dir = ""
    return gate


def make_history(user, gate):
    def run(id, code, *approval, ends="done"):
        gate.propose(code, "--id", id, "--agent", "writer", "--reason", f"the reason for {id}")
        gate.run("approve", id, *approval, check=True)
        assert gate.reaches(id, "held", "done", "error")["status"] == ends, gate.show(id)

    run("pruned", "seq 1300")
    time.sleep(0.002)  # Ages go by the millisecond.
    gate.run("log", "prune", "--older-than", "0", check=True)
    run("long", LONG_SCRIPT)
    gate.propose("curl https://example.com", "--id", "rejected")
    gate.run("reject", "rejected", "-m", "not today", check=True)
    gate.submit("sudo true", "--id", "by-policy")
    gate.propose("echo never mind", "--id", "withdrawn")
    gate.run("withdraw", "withdrawn", check=True)
    run("exact", "echo exactly this", "--always")
    run("prefix", "wc -l notes", "--prefix", "wc", "--save")
    run("scratch", "mkdir -p cache/deep; echo warm >cache/deep/entry")
    run("kept", "echo second >report; echo extra >appendix", ends="held")
    gate.run("keep", "kept", check=True)
    run("conflict", "echo theirs >shared; echo fine >beside", ends="held")
    user.write("project/shared", "mine\n")
    assert gate.run("keep", "conflict").returncode != 0
    gate.close()
    gate.open()
    run("files", CHANGE_FILES, ends="held")
    run("commit", "echo new >feature; git add feature; git commit -qm 'Add a feature'", ends="held")
    gate.propose('echo "$1 $REGION"', "--id", "waiting", "--", "hello")
    gate.propose("echo as proposed", "--id", "edited")
    gate.run("edit", "edited", "-", input="echo as edited\n", check=True)


def leave_inputs_waiting(user):
    """Inputs are for a gate with no workspace, which has a state folder of its own."""
    gate = user.serve(dir=f"{HOME}/plain")
    user.write("numbers", "".join(f"{n}\n" for n in range(1100)))
    for id in "inputs", "result":
        gate.propose("wc -l <numbers | tee count", "--id", id, "--input", f"{HOME}/numbers")
    gate.run("approve", "result", check=True)
    gate.reaches("result", "held")
    gate.close()
    (user.home / "numbers").unlink()


def write_state(user):
    user.write(".config/signoff/config.json", json.dumps(SETTINGS, indent=2))
    user.write(".gitconfig", "[user]\nname = Operator\nemail = operator@example.test\n")
    for name, text in FILES.items():
        user.write(f"project/{name}", text)
    user.shell("git init -qb main --template=; git add . ':!payroll'; git commit -qm First")
    gate = project_gate(user)
    gate.open()
    make_history(user, gate)
    rows = gate.list()
    said = {"list": rows, "show": {row["id"]: gate.show(row["id"]) for row in rows},
            "patch": gate.run("show", "files", "--patch", check=True).stdout}
    gate.close()
    said["checkpoint"] = gate.run("log", "checkpoint", check=True).stdout.strip()
    user.write("said.json", json.dumps(said, indent=1))
    leave_inputs_waiting(user)


def main(binary, archive):
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as base:
        os.chmod(base, 0o755)
        user = relocated_user(binary, base)
        try:
            assert user.run("--version").stdout.split()[-1] == "0.1.0"
            write_state(user)
            user.shell("tar -C ~ -czf ~/archive --format=posix --xattrs --numeric-owner "
                       ".config .gitconfig .local plain project said.json")
            shutil.copyfile(user.home / "archive", archive)
        finally:
            user.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
