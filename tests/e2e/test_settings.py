"""Options, the settings file, and --help."""

import json
import re

import pytest

CONFIG = ".config/signoff/config.json"


def in_force(gate):
    return gate.records("started")[-1]["settings"]


def test_options_beat_the_workspace_section_which_beats_the_file(me):
    project = me.folder("project")
    me.write(CONFIG, "\ufeff" + json.dumps({
        "timeout": "1m", "memory": "1G", "processes": 50, "dry-run": True, "hide": "a",
        "workspaces": {"~/project/": {"memory": "512M", "processes": 60, "hide": ["b"]},
                       "/elsewhere": {"timeout": 1}},
    }, indent=2).replace("\n", "\r\n"))
    settings = in_force(me.serve("--workspace", ".//project", "--processes=70", "--hide", "c",
                                 "--dry-run=false"))
    assert [settings[key] for key in ("workspace", "timeout", "memory", "processes", "hide")] == [
        str(project), 60, 512 << 20, 70, ["a", "b", "c"]]
    assert "dry_run" not in settings


def test_variables_reach_scripts_but_their_values_stay_out_of_the_log(me):
    gate = me.serve("--approve", "all", "--env", "TOKEN=canary-value")
    assert gate.submit('echo "${#TOKEN}"')["stdout"] == "12\n"
    assert in_force(gate)["env"] == ["TOKEN"]
    assert "canary-value" not in (gate.dir / "audit.jsonl").read_text()


@pytest.mark.parametrize("content, words", [
    ('{"aprove": "all"}', 'unknown key "aprove"'),
    ('{"approve": "yes"}', "not one of ask, unflagged, all"),
    ('{"timeout": 0}', "more than 0"),
    ('{\n"timeout": 5,\n}', "line 3"),
    ('{"policy": [{"category": "net", "action": "reject"}]}', 'no category "net"'),
    ('{"policy": [{"catgory": "network", "action": "approve"}]}', 'unknown key "catgory"'),
    ('{"workspaces": {"/unused": {"hid": []}}}', 'unknown key "hid"'),
    ('{"version": 2}', "later version"),
    ('{"version": "2"}', "must be the number 1"),
    ('{"config": "other.json"}', "cannot name another"),
    ('{"workspaces": {"/unused": {"workspace": "/"}}}', "cannot name another"),
    ('{"policy": [{"rule": "pyhton.*", "action": "reject"}]}', "no rule is named pyhton.*"),
    ('{"expose": [""]}', "--expose is empty"),
])
def test_bad_settings_are_refused_with_their_cause(me, content, words):
    me.write(CONFIG, content)
    done = me.run("serve")
    assert done.returncode == 125 and words in done.stderr


@pytest.mark.parametrize("path", [CONFIG, ".config/signoff", "state"])
def test_what_others_can_write_is_refused(me, path):
    me.write(CONFIG, "{}")
    me.folder("state")
    (me.home / path).chmod(0o777)
    done = me.run("serve", "--dir", "state")
    assert done.returncode == 125 and "other users can write" in done.stderr


def test_every_command_has_help(me):
    listing = me.run("--help", check=True).stdout.split("Commands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  (\S+(?: \S+)?)  ", listing, re.MULTILINE)
    assert {"serve", "submit", "log verify", "doctor", "demo", "worker"} <= set(names)
    for name in names:
        text = me.run(*name.split(), "--help", check=True).stdout
        assert text.startswith(f"Usage: signoff {name} ")
        assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("words, complaint", [
    (["aprove"], 'no command "aprove"'),
    (["approve"], "expected ID"),
    (["approve", "a", "b"], 'did not expect "b"'),
    (["edit", "a"], "expected ID FILE|-"),
    (["submit", "a", "b", "--", "c"], 'did not expect "b"'),
    (["undo", "a", "--code", "x"], "no option --code"),
    (["list", "--frob"], "no option --frob"),
    (["serve", "--memory"], "--memory needs a value"),
    (["serve", "--memory", "lots"], '--memory: "lots" is not a size'),
    *((["serve", option, ""], f"{option} is empty")
      for option in ("--expose", "--workspace", "--rootfs", "--gate", "--rules", "--config")),
    (["--dir", "nowhere", "list"], "no gate is running"),
    ([], "needs a terminal"),
])
def test_bad_usage_names_the_mistake(me, words, complaint):
    done = me.run(*words)
    assert done.returncode == 125 and complaint in done.stderr
