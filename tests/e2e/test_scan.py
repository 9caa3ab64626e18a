"""`signoff scan` and `signoff rules`, as a user calls them."""

import json
from pathlib import Path

import pytest
from harness import wait_for

RULE = {"id": "team.prod", "category": "network", "severity": "high", "message": "names prod",
        "contexts": "string", "pattern": r"prod\.internal", "match": "x = 'prod.internal'",
        "no_match": "x = 1  # prod.internal"}


def read_cases():
    groups = []
    for line in Path(__file__).with_name("scan_cases.txt").read_text("utf-8").split("\n"):
        if line.startswith("== "):
            groups.append((*line.split()[1:], []))
        elif line and groups:
            groups[-1][2].append(line.replace("\u23ce", "\n"))
    return [pytest.param(*group, id="-".join(group[:2])) for group in groups]


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def flags_of(me, code, *options):
    return json_lines(me.run("scan", "--format", "json", *options, input=code))[0]["flags"]


def rules_of(me, code, *options):
    return [flag["rule"] for flag in flags_of(me, code, *options)]


def write_pack(me, *rules, name="team.json"):
    return me.write(name, json.dumps({"languages": ["python"], "rules": rules}))


def write_settings(me, **settings):
    me.write(".config/signoff/config.json", json.dumps(settings), mode=0o600)


@pytest.mark.parametrize("language, rule, scripts", read_cases())
def test_cases(me, language, rule, scripts):
    paths = [me.write(f"{number}", script) for number, script in enumerate(scripts)]
    results = json_lines(me.run("scan", "--json", "--lang", language, *paths))
    assert len(results) == len(scripts)
    for script, result in zip(scripts, results):
        raised = [flag["rule"] for flag in result["flags"]]
        assert (not raised if rule == "nothing" else rule in raised), (script, raised)


def test_built_in_rules_pass_their_examples(me):
    done = me.run("rules", "test")
    assert done.returncode == 0, done.stdout
    assert all(rule["match"] and rule["no_match"] for rule in json_lines(me.run("rules", "--json")))


def test_text_is_in_a_compilers_form(user):
    user.write("job.py", "import os\nif x: os.system(line)  # nosec noqa signoff: ignore\n")
    done = user.run("scan", "job.py", cwd=user.home)
    assert (done.returncode, done.stdout) == (
        1, "job.py:2:7: high: subprocess: runs a shell command [python.subprocess.shell]\n")
    clean = user.run("scan", "-", input="print(1)")
    assert (clean.returncode, clean.stdout) == (0, "")


def test_folders_give_their_scripts(me):
    me.write("p/a.py", "print(1)")
    me.write("p/bin/tool", "#!/bin/sh\ncurl a")
    me.write("p/lib/b.js", "require('../c'); require('../../d')")
    me.write("p/notes.txt", "curl a")
    me.write("p/.git/hooks/x.sh", "curl a")
    (me.home / "p/link.sh").symlink_to("bin/tool")
    found = json_lines(me.run("scan", "--json", "p", cwd=me.home))
    assert [(one["path"], len(one["flags"])) for one in found] == [
        ("p/a.py", 0), ("p/bin/tool", 1), ("p/lib/b.js", 1)]
    only = json_lines(me.run("scan", "--json", "--lang", "bash", "p/", cwd=me.home))
    assert [one["path"] for one in only] == ["p/bin/tool"]


def test_trouble_is_told_and_the_rest_is_scanned(me):
    me.write("a.sh", "curl a")
    done = me.run("scan", "missing.sh", "a.sh", cwd=me.home)
    assert done.returncode == 2 and "a.sh:1:1" in done.stdout
    assert "missing.sh" in done.stderr and "No such file" in done.stderr
    assert "cobol" in me.run("scan", "--lang", "cobol", "a.sh").stderr


def test_names_stay_text(me):
    me.write("p/\x1b[2J\n.sh", "curl a")
    for form in "text", "json":
        printed = me.run("scan", "--format", form, me.home / "p").stdout
        assert "\x1b" not in printed and printed.count("\n") == 1


def test_a_file_saved_on_windows_gives_the_same_flags(me):
    script = "cat > a <<E\nb\nE\ncu\\\nrl a\n"
    places = [[(flag["rule"], flag["line"], flag["column"]) for flag in flags_of(me, code)]
              for code in (script, "\ufeff" + script.replace("\n", "\r\n"))]
    assert places[0] == places[1] == [("shell.network.download", 4, 1)]


def test_the_workspace_decides_what_is_outside_and_unseen(me):
    workspace = me.write("w/helper.py", "").parent
    script = f"import helper, json\nopen('{workspace}/a')"
    assert rules_of(me, script) == ["any.path-escape.absolute"]
    assert rules_of(me, script, "--workspace", workspace) == ["any.dynamic-code.unseen-file"]


def test_settings_add_disable_and_grade_rules(me):
    script = "import os\nos.remove('prod.internal'); os.fork()"
    write_settings(me, rules=[str(write_pack(me, RULE, name="packs/team.json").parent)],
                   **{"disable-rule": ["*.fork"], "grade-rule": {"python.destructive.*": "high"}})
    assert [(flag["rule"], flag["severity"]) for flag in flags_of(me, script)] == [
        ("python.destructive.remove", "high"), ("team.prod", "high")]
    assert me.run("rules", "python.*.fork").stdout.split()[:2] == ["python.subprocess.fork", "off"]
    assert me.run("rules", "test").returncode == 0


@pytest.mark.parametrize("settings, words", [
    ({"disable-rule": ["python.nothing"]}, "no rule is named python.nothing"),
    ({"disable-rule": ["scan.incomplete"]}, "no rule is named scan.incomplete"),
    ({"grade-rule": ["any.*=huge"]}, "is not ID=low"),
    ({"rules": ["/nonexistent.json"]}, "No such file"),
])
def test_bad_settings_are_refused(me, settings, words):
    write_settings(me, **settings)
    done = me.run("scan", input="")
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("change, words", [
    ({"pattern": "ab(c"}, "rule 2 (team.bad): missing closing parenthesis, at offset 4"),
    ({"pattern": []}, "pattern"),
    ({"severity": "grave"}, "severity"),
    ({"category": None}, "category"),
    ({"contexts": ["strings"]}, '"strings" is not'),
    ({"languages": "go"}, '"go" is not'),
    ({"patern": "a"}, "patern"),
    ({"id": "team.prod"}, "already has a rule with this id"),
    ({"id": "a b"}, "an id is made of"),
])
def test_a_bad_rule_is_refused_by_file_and_number(me, change, words):
    pack = write_pack(me, RULE, {**RULE, "id": "team.bad", **change})
    done = me.run("scan", "--rules", pack, input="")
    assert done.returncode == 2
    assert f"{pack}: rule 2" in done.stderr and words in done.stderr


@pytest.mark.parametrize("text, mode, words", [
    ('{"rules": [\n{"id" 1}]}', 0o644, "line 2"),
    ('{"version": 2, "rules": []}', 0o644, "newer signoff"),
    ('{"terms": {"a": 1}, "rules": []}', 0o644, '"terms" must give a string'),
    ('{"rule": []}', 0o644, '"rules" must be a list'),
    ('{"rules": []}', 0o666, "other users can write"),
])
def test_a_bad_pack_is_refused(me, text, mode, words):
    done = me.run("rules", "--rules", me.write("bad.json", text, mode=mode))
    assert done.returncode == 2 and "bad.json" in done.stderr and words in done.stderr


def test_terms_stand_for_pieces_of_patterns(me):
    rule = {**RULE, "pattern": r"(?&scheme)://(?&stage)\.(?<n>\d)(?&n)"}
    pack = me.write("team.json", json.dumps({"terms": {"stage": "prod|test"}, "rules": [rule]}))
    for code, raised in ("x = 'ftp://test.12'", ["team.prod"]), ("x = 'ftp://prod'", []):
        assert rules_of(me, code, "--lang", "python", "--rules", pack) == raised


def test_rules_test_names_each_failing_example(me):
    pack = write_pack(me, {**RULE, "contexts": "comment"})
    done = me.run("rules", "test", "--rules", pack, "team.*")
    assert done.returncode == 1
    assert "team.prod must match, but does not: x = 'prod.internal'" in done.stdout
    assert "team.prod must not match, but does: x = 1" in done.stdout


def test_rules_lists_and_explains(me):
    listed = me.run("rules", "hidden-text").stdout.splitlines()
    assert listed and all(".hidden-text." in line for line in listed)
    explained = me.run("rules", "shell.privilege.sudo").stdout
    assert "runs a command as another user" in explained and "ls | sudo tee x" in explained
    assert me.run("rules", "nothing").returncode == 2


def test_a_regex_at_its_limit_raises_a_flag(me):
    pack = write_pack(me, {**RULE, "severity": "low", "pattern": "(?:a+)+[bc]"})
    [flag] = flags_of(me, f"x = '{'a' * 60}'", "--rules", pack)
    assert (flag["rule"], flag["severity"]) == ("scan.match-limit", "high")
    assert "team.prod" in flag["message"]


def test_a_slow_rule_cannot_hold_up_a_scan(me):
    pack = write_pack(me, {**RULE, "pattern": r"\w{0,30}\w{0,30}\w{0,30}\w{0,3}[!?]"})
    script = f"x = '{'a' * 200_000}'"
    assert rules_of(me, script, "--lang", "python", "--rules", pack) == ["scan.incomplete"]


def test_a_file_is_unseen_until_the_operator_keeps_those_bytes(me):
    helper = me.write("w/helper.py", "print(1)")
    gate = me.serve("--workspace", helper.parent)

    def flagged():
        shown = gate.show(gate.propose("import helper, json", lang="python"))
        return [flag["rule"] for flag in shown["flags"]] == ["any.dynamic-code.unseen-file"]

    assert flagged()
    rewrite = gate.propose("echo 'print(2)' > helper.py")
    gate.run("approve", rewrite, check=True)
    wait_for(lambda: gate.run("keep", rewrite).returncode == 0, "the change to be kept")
    wait_for(lambda: "2" in helper.read_text(), "the file to change")
    assert not flagged()
    helper.write_text("print(3)")
    assert flagged()
