"""Work in a real project gives the same result in a session as outside.

SIGNOFF_TEST_PROJECT_CASES may name more files of cases, between colons. Each line of one is a JSON
object with an `id`, a `language` and `code` that prints "ok", and perhaps `files`, a `setup` to run
on the host first, commands to run in the session `before`, a check on the host `after`, a `scratch`
glob, and the packages that it `needs`. Those with `hosts` are left out.
"""

import shutil

import pytest
from drafts import serve
from test_ordinary_work import PATH, by_id, lay_out, named_by
from trees import settle

PROGRAMS = {"nodejs": "node", "coreutils": "cp"}
IDENTITY = "[user]\nname = Operator\nemail = operator@example.test\n[init]\ndefaultBranch = main\n"
CASES = [
    {"id": "commit-after-a-switch", "language": "sh", "files": {"a": "1\n"},
     "setup": "git init -q; git add a; git commit -qm one",
     "before": ["git switch -qc side", "echo 2 >>a"], "code": "git commit -qam ok; echo ok",
     "after": '[ "$(git branch --show-current)" = side ] && git diff --quiet && '
              'git log -1 --format=%s'},
    {"id": "import-from-the-start-folder", "language": "python",
     "before": ["echo 'WORD = \"ok\"' >helper.py"], "code": "import helper; print(helper.WORD)"},
    {"id": "require-from-the-start-folder", "language": "javascript", "needs": "nodejs",
     "files": {"helper.js": "module.exports = 'ok'"}, "code": "console.log(require('./helper'))"},
]


@by_id([*CASES, *(case for case in named_by("SIGNOFF_TEST_PROJECT_CASES") if "hosts" not in case)])
def test_in_a_session(me, case):
    needs = [PROGRAMS.get(need, need) for need in case.get("needs", "").split()]
    if missing := [need for need in needs if not shutil.which(need, path=PATH)]:
        pytest.skip(f"needs {missing}")
    me.write(".gitconfig", IDENTITY)
    top = lay_out(me, {"files": {}, **case}, "work/project")
    me.call(["sh", "-ec", case.get("setup", "")], cwd=top, check=True)
    scratch = ["--scratch", case["scratch"]] if "scratch" in case else []
    gate = serve(me, top, "--git", *scratch)

    def run(code, language):
        id = gate.propose(code, "--session", "s", lang=language, cwd=top)
        if settle(gate, id)["status"] == "held":
            gate.run("keep", id)
        return gate.json("wait", id)

    for code in case.get("before", []):
        assert (result := run(code, "sh"))["exit_code"] == 0, result
    result = run(case["code"], case["language"])
    assert (result["stdout"], result["exit_code"]) == ("ok\n", 0), result
    assert result["changes_status"] in ("none", "kept"), result
    assert me.call(["sh", "-c", case.get("after", "echo ok")], cwd=top).stdout == "ok\n"
