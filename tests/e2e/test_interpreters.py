"""Real interpreters under the home folder: they run, and the rest of the home stays hidden."""

import shutil

import pytest

WHERE = "import sys, marker; print(sys.prefix)"


def make_venv(user, path, *options):
    venv = user.home / path
    user.call(["/usr/bin/python3", "-m", "venv", "--without-pip", *options, venv], check=True)
    user.write(next(venv.glob("lib/*/site-packages")) / "marker.py", "")
    return venv


def first_on_path(user, folder):
    return {"PATH": f"{folder}:{user.env['PATH']}"}


@pytest.mark.parametrize("options", [[], ["--copies"]], ids=["links", "copies"])
def test_a_venv_in_the_home(user, options):
    venv = make_venv(user, "envs/a b", *options)
    secrets = [user.write(path, "secret") for path in (".netrc", "envs/note", venv / "pip.conf")]
    gate = user.serve("--approve", "all", env=first_on_path(user, venv / "bin"))
    assert gate.submit(WHERE, lang="python")["stdout"] == f"{venv}\n"
    assert gate.submit(f"python3 -c '{WHERE}'")["stdout"] == f"{venv}\n"
    assert gate.submit('cat "$@"', "--", *secrets)["stdout"] == ""
    assert gate.submit('touch "$VIRTUAL_ENV/bin/new"')["exit_code"] == 1


def test_a_venv_in_the_workspace_runs_only_in_the_sandbox(user):
    venv = make_venv(user, "project/.venv")
    canary = user.home / "canary"
    user.write(next(venv.glob("lib/*/site-packages")) / "hook.pth",
               f"import os; os.system('touch {canary} 2> /dev/null')\n")
    gate = user.serve("--approve", "all", "--workspace", venv.parent,
                      env=first_on_path(user, venv / "bin"))
    result = gate.submit(WHERE, lang="python")
    assert (result["stdout"], result["changes"]) == (f"{venv}\n", [])
    assert not canary.exists()


def test_a_pyenv_shim_is_read_and_not_run(me):
    version = make_venv(me, ".pyenv/versions/3.99.1")
    shim = me.write(".pyenv/shims/python3", "#!/bin/sh\nexit 9\n", 0o755)
    me.write(".pyenv/version", "3.99\n")
    gate = me.serve("--approve", "all", env=first_on_path(me, shim.parent))
    assert gate.submit(f"python3 -c '{WHERE}'")["stdout"] == f"{version}\n"


def test_a_named_interpreter_is_also_the_shells(me):
    venv = make_venv(me, "env")
    (venv / "bin" / "python3").rename(venv / "bin" / "python3.99")
    gate = me.serve("--approve", "all", "--interpreter", f"python={venv}/bin/python3.99")
    assert gate.submit(f"python3 -c '{WHERE}'")["stdout"] == f"{venv}\n"


def test_a_missing_interpreter_is_reported_before_anyone_is_asked(me):
    tools = me.folder("tools")
    (tools / "sh").symlink_to(shutil.which("sh"))
    gate = me.serve(env={"PATH": str(tools)})
    done = gate.run("submit", "--lang", "ruby", "-c", "puts 1")
    assert done.returncode == 125
    assert "ruby is not installed" in done.stderr and "--interpreter ruby=PATH" in done.stderr
