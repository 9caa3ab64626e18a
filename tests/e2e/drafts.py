"""Gates whose sessions run on drafts."""

from harness import wait_for

LATER = ("--changes", "later")


def serve(user, top, *options, **more):
    return user.serve("--workspace", top, "--sessions", "--approve", "all", *options, **more)


def command(gate, code, name="s", *words):
    """Runs it in the session, to its end, and returns its result."""
    result = gate.submit(code, "--session", name, *words, lang="bash")
    assert result["status"] == "done", result
    return result


def output(gate, code, name="s"):
    result = command(gate, f"set -e; {code}", name)
    assert result["exit_code"] == 0, result
    return result["stdout"]


def gathered(gate):
    """The ids of the waiting entries that are a draft's changes."""
    return [row["id"] for row in gate.list() if (row["kind"], row["status"]) == ("changes", "held")]


def only_gathered(gate):
    (id,) = wait_for(lambda: gathered(gate), "a draft's changes")
    return id


def stored_drafts(gate):
    return sorted(path.parent.name for path in gate.dir.glob("drafts/*/owner.json"))
