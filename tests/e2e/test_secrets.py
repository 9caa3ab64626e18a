"""Secrets in a workspace, as scripts and the operator see them."""

import os

import pytest
from harness import wait_for
from test_run_folder import WITHOUT_XATTRS
from trees import APPROVE, KEEP, project, texts

SECRETS = [".env", "a/b/.env.production", "a/.git/config", ".ssh/key", ".aws/credentials",
           ".azure/token", "a/.kube/config", ".netrc", "a/.npmrc", ".pypirc", "a/id_rsa",
           "tls/server.key", "credentials.json"]
PUBLIC = [".env.example", "tls/ca-bundle.pem", "credentials.py", "secrets.py",
          "venv/lib/site-packages/certifi/cacert.pem", "node_modules/p/test/key.pem"]
FIND = "grep -rl canary . | cut -c3- | grep -v signoff-script"


def found(gate):
    return sorted(gate.submit(FIND)["stdout"].split())


@pytest.mark.parametrize("wrapper", [(), WITHOUT_XATTRS], ids=["overlay", "copy"])
def test_secrets_are_hidden_and_never_lost(user, wrapper):
    top = project(user, dict.fromkeys(SECRETS + PUBLIC, "canary"))
    os.link(top / ".env", top / "notes")
    gate = user.serve("--workspace", top, *KEEP, wrapper=wrapper)
    assert found(gate) == sorted(PUBLIC)
    assert {".env", "a/.git", "notes"} < set(gate.run("hidden", check=True).stdout.split())
    for code in ["mv a moved; echo x >notes; echo x >.netrc", "rm -rf ./* .[a-z]*; echo x >tls"]:
        result = gate.submit(code)
        assert result["changes_status"] == "kept", result
    assert texts(top) == dict.fromkeys([*SECRETS, "notes"], "canary")


def test_a_secret_made_just_before_the_run_is_hidden(me):
    top = project(me)
    gate = me.serve("--workspace", top, *APPROVE)
    for turn in range(5):
        os.link(me.write(top / f"{turn}/deep/.env", "canary"), top / f"link{turn}")
        assert found(gate) == []


def test_a_secret_that_appears_stops_the_run(user):
    top = project(user, {"sub/a": ""})
    gate = user.serve("--workspace", top, *APPROVE)
    id = gate.propose("echo started; while :; do cat sub/.env 2>/dev/null | tee -a copy; done")
    wait_for(lambda: "| started" in gate.run("show", id).stdout)
    user.write(top / "sub/.env", "canary")
    result = gate.reaches(id, "done")
    assert (result["stdout"], result["changes"]) == ("", [])
    assert "canary" not in (gate.dir / "audit.jsonl").read_text()
    assert result["stop_reason"] == "cancelled" and "sub/.env" in result["message"]


def test_only_content_is_a_secret(me):
    """Codex makes and removes such folders around each command."""
    top = project(me)
    gate = me.serve("--workspace", top, *APPROVE)
    id = gate.propose("echo started; exec sleep 600")
    wait_for(lambda: "| started" in gate.run("show", id).stdout)
    for name in ".aws", ".git", ".agents":
        me.folder(top / name).rmdir()
        me.folder(top / name)
    me.write(top / ".npmrc", "").unlink()
    me.write(top / ".env", "")
    assert ".aws" in gate.run("hidden", check=True).stdout.split()
    assert not gate.records("cancelled") and gate.show(id)["status"] == "running"
    me.write(top / ".aws/config", "canary")
    result = gate.reaches(id, "done")
    assert result["stop_reason"] == "cancelled" and ".aws" in result["message"]


def test_a_run_waits_for_the_walk_of_a_folder_that_was_moved_in(me):
    top = project(me)
    gate = me.serve("--workspace", top, *APPROVE)
    for number in range(100):
        me.write(f"large/{number}/.env", "canary")
        for name in range(100):
            (me.home / f"large/{number}/{name}").touch()
    (me.home / "large").rename(top / "large")
    result = gate.submit("cat large/*/.env; ls large | wc -l")
    assert (result["stdout"], result["exit_code"]) == ("100\n", 0)


def test_hide_and_show(me):
    top = project(me, dict.fromkeys(["a.csv", "b.txt", ".env", ".git/config"], "canary"))
    gate = me.serve("--workspace", top, *KEEP, "--hide", "*.csv",
                    "--show", ".env", "--show", ".git")
    assert found(gate) == [".env", ".git/config", "b.txt"]
    assert "Read-only" in gate.submit("echo x >.git/config")["stderr"]


def test_the_state_folder_and_settings_stay_hidden(me):
    top = project(me, {"conf/settings.json": '{"hide": ["canary"]}'})
    gate = me.serve("--workspace", top, *KEEP, "--config", top / "conf/settings.json",
                    "--show", "*", dir=top / "state")
    assert gate.submit("find . -mindepth 1")["stdout"] == "./conf\n"
    gate.submit("rm -rf conf; mkdir state; echo x >state/audit.jsonl")
    assert (top / "conf/settings.json").exists() and gate.records("proposed")


def test_the_root_and_home_folders_are_refused(me):
    for folder in "/", me.home:
        refused = me.run("serve", "--dir", me.home / "state", "--workspace", folder)
        assert refused.returncode != 0 and "workspace cannot be" in refused.stderr
