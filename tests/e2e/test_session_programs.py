"""The operator's programs in a session, what a command is told to ask for, and `signoff expose`."""

import grp
import os
import re
import shlex
import shutil

import pytest
from drafts import command, output, serve
from harness import SECOND_UID

CANARY = "canary-7f3a"


def serve_with_path(user, folders, *options):
    user.env["PATH"] = ":".join([*(str(user.home / name) for name in folders), user.env["PATH"]])
    return serve(user, user.folder("project"), *options)


def link(user, path, target):
    place = user.folder(os.path.dirname(path)) / os.path.basename(path)
    place.symlink_to(target)
    user.own(place)


def asked_for(result):
    """The words of each command that the notes name."""
    notes = "\n".join(result.get("notes", []))
    return [shlex.split(words) for words in re.findall("`signoff (.*?)`", notes)]


def test_programs_are_there_read_only_and_without_credentials(user):
    user.write(".npm-global/lib/node_modules/kit/data", "from kit\n")
    user.write(".npm-global/lib/node_modules/kit/cli",
               '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/data"\n', 0o755)
    link(user, ".npm-global/bin/kit", "../lib/node_modules/kit/cli")
    user.write(".local/bin/alone", "#!/bin/sh\necho alone\n", 0o700)
    for secret in (".npmrc", ".npm-global/etc/npmrc", ".local/bin/.env", ".local/bin/token",
                   ".local/share/keyring", "project/.env"):
        user.write(secret, CANARY)
    user.write(".local/bin/deploy", f"#!/bin/sh\nTOKEN={CANARY}\n", 0o755)
    gate = serve_with_path(user, [".npm-global/bin", ".local/bin", "."])
    assert output(gate, "kit; alone") == "from kit\nalone\n"
    assert command(gate, f"grep -rl {CANARY} {user.home}")["stdout"] == ""
    assert "Read-only" in command(gate, 'echo >>"$(command -v kit)"')["stderr"]
    one_off = gate.submit(f"command -v kit alone; ls -A {user.home}")
    assert one_off["stdout"] == "project\n"


def test_an_agents_own_program_is_started_under_its_other_name(me):
    me.write("claude/versions/1", open(shutil.which("bash"), "rb").read(), 0o755)
    link(me, "bin/claude", "../claude/versions/1")
    gate = serve_with_path(me, ["bin"])
    assert output(gate, "PATH=${PATH##*:}; rg -c 'echo $0'") == "rg\n"


def test_a_missing_path_is_named_and_granted_while_the_session_runs(user):
    data = user.write("data sets/march.csv", "1,2\n")
    gate = serve_with_path(user, [])
    pid = output(gate, "sleep 300 >/dev/null 2>&1 & echo $!")
    failed = command(gate, f"cat '{data}' {user.home}/nothing")
    assert asked_for(failed) == [["expose", str(data)]]
    assert gate.run("expose", "data sets", check=True).stdout == f"exposed {data.parent}\n"
    assert output(gate, f"cat '{data}'; kill -0 {pid}") == "1,2\n"
    assert "Read-only" in command(gate, f"touch '{data}'")["stderr"]
    assert "Read-only" in command(gate, "mkdir /new")["stderr"]
    assert output(gate, f"cat '{data}'", "later") == gate.submit(f"cat '{data}'")["stdout"]
    (record,) = gate.records("exposed")
    assert (record["expose"], record["uid"]) == ([str(data.parent)], user.uid)


def test_a_missing_program_is_named_with_its_installation(me):
    me.write("bin/deploy", f"#!/bin/sh\nTOKEN={CANARY}\necho deployed\n", 0o755)
    gate = serve_with_path(me, ["bin"])
    output(gate, "true")
    me.write("node_modules/late/data", "late\n")
    me.write("node_modules/late/cli", f"#!/bin/sh\ncat {me.home}/node_modules/late/data\n", 0o755)
    link(me, "bin/late", "../node_modules/late/cli")
    failed = command(gate, "deploy; env late; nowhere")
    assert "may hold a credential" in failed["notes"][0] and len(asked_for(failed)) == 2
    for words in asked_for(failed):
        gate.run(*words, check=True)
    assert output(gate, "deploy; late") == "deployed\nlate\n"


def test_nobody_is_sent_to_ask_for_what_is_private(me):
    paths = [me.write(".aws/credentials", CANARY), me.write("keys/id", CANARY, 0o600),
             me.write("project/.env", CANARY)]
    gate = serve_with_path(me, [])
    paths += [gate.dir / "audit.jsonl", me.home]
    claims = "; ".join(f"echo 'cat: {path}: No such file or directory' >&2" for path in paths)
    assert asked_for(command(gate, claims + "; false")) == []


@pytest.mark.skipif(os.getuid() != 0, reason="needs a second user")
def test_another_user_learns_only_what_everyone_can_see(me, make_user):
    group = grp.getgrnam("users").gr_gid
    other = make_user(SECOND_UID, [group])
    me.groups.append(group)
    public, private = me.write("public/file", ""), me.write("private/file", "")
    private.parent.chmod(0o700)
    own = other.write("theirs", "")
    address = me.folder(me.base / "shared") / "gate"
    gate = serve_with_path(me, [], "--gate", address, "--group", "users")
    code = f"cat {private} {own} {public}"
    result = other.run("submit", "--dir", address, "--session", "s", "--lang", "sh", "-c", code)
    assert re.findall("`signoff expose (.*)`", result.stderr) == [str(public)], result.stderr
    assert len(asked_for(command(gate, code))) == 3


def test_a_granted_folder_keeps_the_gate_and_the_real_workspace_out(user):
    user.write("project/.env", f"KEY={CANARY}")
    user.write("notes/today", "noted\n")
    gate = serve_with_path(user, [])
    output(gate, "echo kept >/tmp/mine; echo kept >~/mine")
    for refused, why in [(gate.dir, "records"), ("/", "its own"), ("/proc/1", "its own"),
                         ("nothing", "No such file"), ("project/.env", "--show"), ("", "empty")]:
        done = gate.run("expose", "notes", refused)
        assert done.returncode != 0 and why in done.stderr, done.stderr
    assert not gate.records("exposed")
    gate.run("expose", user.home, check=True)
    look = f"cat {user.home}/notes/today; ls -d {gate.dir}; grep -rl {CANARY} {user.home}"
    for name in ("s", "later"):
        assert command(gate, look, name)["stdout"] == "noted\n"
    assert output(gate, "cat /tmp/mine ~/mine; touch new; rm new") == "kept\nkept\n"


def test_a_grant_restates_what_waits_and_suspends_standing_approvals(me):
    data = me.folder("data")
    gate = me.serve()
    first = gate.propose("echo again")
    gate.run("approve", first, "--always", check=True)
    assert gate.submit("echo again")["status"] == "done"
    waiting = gate.propose(f"ls -d {data}")
    digest = gate.show(waiting)["digest"]
    gate.run("expose", data, check=True)
    assert gate.run("approve", waiting, "--digest", digest).returncode != 0
    assert f"--expose {data}" in gate.run("standing").stdout
    assert gate.show(gate.propose("echo again"))["status"] == "pending"
    gate.run("approve", waiting, "--digest", gate.show(waiting)["digest"], check=True)
    assert gate.run("wait", waiting).stdout == f"{data}\n"
    assert gate.run("log", "verify").returncode == 0
