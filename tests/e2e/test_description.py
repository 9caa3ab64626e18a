"""Whatever a statement covers is in `show`, the console, `log ID` and the export."""

import html
import json
import re

from terminal import console_opener  # noqa: F401
from test_image import image  # noqa: F401

# How the values that are not text are worded. A field that is new here needs an entry.
WORDINGS = {
    "uid": "uid {}", "login_uid": "login uid {}", "line": "line {}:", "column": "column {},",
    "offset": "bytes {}+", "length": "+{})", "timeout": "time {}s", "processes": "processes {},",
    "cpus": "CPUs {}", "exit_code": "status {},", "git": "the repository",
    "sessions": "Sessions stay up", "named": "Name distinct.sh Language",
    "memory": "memory {mebibytes}M", "disk": "disk {mebibytes}M", "output": "output {mebibytes}M",
    "count": ", {} time",
}
CODE = "echo printed; echo moaned >&2; echo new > made; rm -f ../far; touch /usr/canary; exit 7\n"


def wordings(value, key=None):
    if isinstance(value, dict):
        for key, member in value.items():
            if key not in ("v", "question", "inputs", "changes"):  # the lists stand there as hashes
                yield from wordings(member, key)
    elif isinstance(value, list):
        for item in value:
            yield from wordings(item, key)
    elif isinstance(value, str):
        yield value
    elif value is not None:
        yield WORDINGS[key].format(value, mebibytes=int(value) >> 20)


def statement(gate, id, question):
    return json.loads(gate.run("show", id, "--statement", question, check=True).stdout)


def check_everywhere(gate, open_console, id, expected):
    console = open_console(gate, size=(250, 120))
    console.press("H", id, "Enter")
    console.sees(f"History: {id}", " info")
    console.press("i")
    gate.run("log", "export", "out", check=True)
    page = (gate.user.home / "out/index.html").read_text()
    story, = [part for part in page.split("<details") if f"<small>{id}</small>" in part]
    places = {"show": gate.run("show", id, check=True).stdout,
              "console": re.sub("[│┃]", "", console.sees("[info]", f"Id       {id}")),
              "log": gate.run("log", id, check=True).stdout,
              "export": html.unescape(re.sub("<[^>]*>", " ", story))}
    for place, text in places.items():
        text = " ".join(text.replace("~/", f"{gate.user.home}/").split())
        assert [words for words in expected if words not in text] == [], (place, text)
    return places


def test_a_run_and_its_changes_are_described_with_their_own_sandbox(me, open_console):
    project = me.folder("project/below").parent
    me.call(["git", "init", "-q"], cwd=project, check=True)
    me.write(".cargo/bin/cargo", "#!/bin/sh\n", 0o755)
    me.write("sent/table.csv", "a,b\n")
    me.write("sent/.env", "TOKEN=canary\n")
    gate = me.serve("--workspace", project, "--git", "--sessions", "--expose", me.folder("exposed"),
                    "--show", "shown.pem", "--hide", "hidden.txt", "--env", "GIVEN=canary",
                    "--toolchain", "rust", "--interpreter", "sh=/bin/dash", "--scratch", "cache",
                    "--timeout", "41", "--memory", "501M", "--disk", "502M", "--output", "3M",
                    "--processes", "77", "--cpus", "1")
    first = gate.propose("cd below; export CARRIED=over", "--session", "talk", lang="bash")
    gate.run("approve", first, check=True)
    gate.reaches(first, "done")
    id = gate.propose("true", "--id", "whole", "--name", "distinct.sh", "--agent", "the-agent",
                      "--reason", "the-reason", "--context", "the-context", "--session", "talk",
                      "--input", "sent", "--host", "example.invalid", "--timeout", "43",
                      "--memory", "503M", "--", "the-argument")
    gate.run("edit", id, me.write("edited.sh", CODE), check=True)
    gate.run("approve", id, "-m", "ticket-1", check=True)
    gate.reaches(id, "held")
    run, keep = statement(gate, id, "run"), statement(gate, id, "keep")
    assert {"flags", "editor", "withheld", "variables"} <= run.keys() and keep["observed"]
    gate.run("discard", id, "-m", "not-wanted", check=True)
    shown = gate.show(id)

    gate.close()
    gate.options = ["--workspace", project, "--expose", me.folder("exposed-later")]
    gate.open()
    places = check_everywhere(gate, open_console, id, [
        *wordings(run), *wordings(keep), shown["changes_digest"], "sent/table.csv", "below/made",
        shown["changes"][0]["after"]["sha256"][:12], "Approved operator:", "Note ticket-1",
        "Discard operator:", "Note not-wanted"])
    assert not [place for place, text in places.items() if re.search("exposed-later|=canary", text)]
    for place in "show", "console":
        assert re.search(r"Approved operator:.*\), \d{4}-\d\d-\d\d \d\d:\d\d", places[place])


def test_a_waiting_script_is_described_with_the_sandbox_that_it_has_now(me, open_console,
                                                                        image):  # noqa: F811
    gate = me.serve()
    id = gate.propose("echo waits", "--id", "waits")
    gate.close()
    gate.options = ["--rootfs", image, "--runner", f"{me.binary} worker", "--timeout", "41",
                    "--memory", "501M", "--disk", "502M"]
    gate.open()
    sandbox = statement(gate, id, "run")["sandbox"]
    assert {"rootfs", "runner"} <= sandbox.keys()
    places = check_everywhere(gate, open_console, id, [
        *wordings(sandbox), gate.show(id)["digest"]])
    assert "restated" in places["log"]


def test_the_log_lists_inputs_that_overflowed_their_record(me):
    for number in range(3000):
        me.write(f"many/input-{number}", "")
    gate = me.serve()
    id = gate.propose("true", "--input", "many")
    assert "overflow" in gate.records("proposed")[0]
    assert "many/input-2999" in gate.run("log", id, check=True).stdout
    gate.run("log", "export", "out", check=True)
    page = (me.home / "out/index.html").read_text()
    assert "2801 more items" in page and gate.show(id)["digest"] in page
    gate.run("reject", id, check=True)
    gate.close()
    gate.run("log", "prune", "--older-than", "0", check=True)
    assert "the list of 3001 inputs" in gate.run("log", id, check=True).stdout
