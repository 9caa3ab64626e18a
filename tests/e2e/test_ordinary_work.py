"""Ordinary scripts give the same result in the sandbox as outside, with default settings.

SIGNOFF_TEST_CASES may name more files of cases, between colons. Each line of one is a JSON object
with an `id`, `code` that prints "ok", a `language`, and perhaps `files` and `needs` (a package).
SIGNOFF_TEST_PROGRAMS does the same for Python programs, with an `id` and `code`, that exit with 0.
"""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

PATH = "/usr/local/bin:/usr/bin:/bin"
LANGUAGES = {".py": "python", ".sh": "sh", ".bash": "bash", ".js": "javascript",
             ".mjs": "javascript", ".pl": "perl", ".rb": "ruby"}
PROGRAMS = {"python": "python3", "javascript": "node"}


def own_cases():
    text = Path(__file__).with_name("ordinary_cases.txt").read_text()
    for section in re.split(r"^=== ", text, flags=re.M)[1:]:
        (title, code), *files = (part.split("\n", 1)
                                 for part in re.split(r"^--- ", section, flags=re.M))
        name, *needs = title.split()
        yield {"id": name, "name": name, "language": LANGUAGES[Path(name).suffix], "code": code,
               "files": dict(files), "needs": needs[1:]}


def named_by(variable):
    paths = filter(None, os.environ.get(variable, "").split(":"))
    return [json.loads(line) for path in paths for line in Path(path).read_bytes().splitlines()]


def extra_cases():
    for case in named_by("SIGNOFF_TEST_CASES"):
        package = case.get("needs", "")
        needs = [package.replace("python3-", "python:")] if "python3-" in package else []
        yield {"files": {}, **case, "needs": needs, "name": "case"}


def is_installed(need):
    if not need.startswith("python:"):
        return shutil.which(need, path=PATH)
    find = f"import importlib.util as u; exit(not u.find_spec({need.removeprefix('python:')!r}))"
    return subprocess.run(["python3", "-c", find], env={"PATH": PATH}).returncode == 0


def lay_out(user, case, name="project"):
    folder = user.folder(name)
    for path, text in case["files"].items():
        user.write(folder / path, text)
    return folder


def check(user, case, in_workspace):
    needs = [PROGRAMS.get(case["language"], case["language"]), *case["needs"]]
    if missing := [need for need in needs if not is_installed(need)]:
        pytest.skip(f"needs {missing}")
    folder = lay_out(user, case)
    workspace = ["--workspace", folder] if in_workspace else []
    inputs = [] if in_workspace else [f"--input={path.name}" for path in folder.iterdir()]
    gate = user.serve("--approve", "all", "--changes", "discard", *workspace)
    result = gate.submit(case["code"], f"--name={case['name']}", *inputs, lang=case["language"],
                         cwd=folder)
    if result["status"] == "held":
        gate.run("discard", result["id"], check=True)
    assert (result["stdout"], result["exit_code"]) == ("ok\n", 0), result.get("stderr") or result
    assert case["name"] not in [change["path"] for change in result["changes"]]


def by_id(cases):
    return pytest.mark.parametrize("case", [pytest.param(case, id=case["id"]) for case in cases])


@by_id([*own_cases(), *extra_cases()])
def test_in_a_workspace(me, case):
    check(me, case, in_workspace=True)


@by_id(case for case in own_cases() if not case["needs"])
def test_in_an_empty_folder(make_user, case):
    check(make_user(os.getuid()), case, in_workspace=False)


def test_extra_programs(me):
    programs = named_by("SIGNOFF_TEST_PROGRAMS")
    if not programs:
        pytest.skip("SIGNOFF_TEST_PROGRAMS names none")
    gate = me.serve("--approve", "all", "--changes", "discard")
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda program: gate.submit(program["code"], lang="python"), programs)
    assert not {program["id"]: result["stderr"] or result["message"]
                for program, result in zip(programs, results) if result["exit_code"] != 0}


def test_the_script_is_not_among_the_files(user):
    project = user.write("project/sub/data", "").parents[1]
    gate = user.serve("--approve", "all", "--workspace", project)
    result = gate.submit('ls -A; test -r "$0"', cwd=project / "sub")
    assert (result["stdout"], result["exit_code"], result["changes"]) == ("data\n", 0, [])


def test_the_approved_bytes_run_whatever_else_has_their_name(user):
    project = user.write("project/job.sh", "echo the file\n").parent
    for options, words in ((["--workspace", project], []), ([], ["--input", "job.sh"])):
        gate = user.serve("--approve", "all", *options)
        result = gate.submit("echo approved", "--name", "job.sh", *words, cwd=project)
        assert (result["stdout"], result["changes"]) == ("approved\n", [])


def test_a_script_does_not_cover_a_folder_of_its_name(user):
    project = user.write("project/build/data", "ok\n").parents[1]
    gate = user.serve("--approve", "all", "--workspace", project)
    assert gate.submit("cat build/data", "--name", "build", cwd=project)["stdout"] == "ok\n"
