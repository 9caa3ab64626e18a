"""`signoff log` and its subcommands, on the record of a real gate."""

import html.parser
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from conftest import IS_ROOT, open_folder
from harness import CHECKOUT, ORDINARY_UID, User, wait_for
from logs import MARKER, NO_HASH, kept_hash, kept_part, sha256, tail_of, write_chain

HOSTILE = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)>\x1b]0;title\x07\u202eé"
LARGE = "echo NeedleInScript >/dev/null; seq 3000\n" + "# padding\n" * 500
history_base = pytest.fixture(open_folder, scope="module", name="history_base")


@pytest.fixture(scope="module")
def history(binary, history_base):
    """The state folder of a gate that has seen one of everything, and has stopped."""
    user = User(binary, history_base, ORDINARY_UID if IS_ROOT else os.getuid())
    workspace = user.write("work/notes.txt", "old line\n").parent
    gate = user.serve("--workspace", workspace)

    def run(id, code, *words, ends="done"):
        gate.propose(code, "--id", id, *words, cwd=workspace)
        gate.run("approve", id, check=True)
        gate.reaches(id, ends)

    run("kept", "echo new line > notes.txt", "--agent", "writer", "--reason", "tidy the notes",
        "--name", "tidy.sh", ends="held")
    gate.run("keep", "kept", check=True)
    gate.run("undo", "kept", check=True)
    run("large", LARGE, "--agent", "counter")
    run("large-2", "echo $((6 * 7))th; exit 3", "--agent", "counter")
    run("hostile", f"cat <<'END'\n{HOSTILE}\nEND", "--reason", HOSTILE, "--agent", "<b>\"x",
        "--context", HOSTILE)
    gate.propose("curl https://example.com", "--id", "net", "--agent", "writer")
    gate.run("reject", "net", "-m", "not today", check=True)
    gate.propose("echo first draft", "--id", "edited")
    gate.run("edit", "edited", user.write("better.sh", "echo second draft\n"), check=True)
    user.close()
    return gate.dir


@pytest.fixture
def state(history, me):
    """A copy of it, to spoil."""
    copy = me.home / "state"
    shutil.copytree(history, copy, ignore=shutil.ignore_patterns("gate"))
    for path in [copy, *copy.rglob("*")]:
        me.own(path)
    me.env["SIGNOFF_DIR"] = str(copy)
    return copy


def lines_of(state):
    return (state / "audit.jsonl").read_bytes().splitlines(keepends=True)


def chosen(me, *options, **more):
    printed = me.run("log", "--json", *options, check=True, **more).stdout
    return [json.loads(line) for line in printed.split("\n")[:-1]]


def test_json_gives_the_records_themselves(me, state):
    assert chosen(me) == [json.loads(line) for line in lines_of(state)]
    assert chosen(me, "-n", "2") == chosen(me)[-2:]
    assert chosen(me, "-n", "2", "--agent", "counter") == chosen(me, "large-2")[-2:]
    assert chosen(me, "-n", "0") == []


def test_filters_choose_whole_stories(me, state):
    everything = chosen(me)
    for options, ids in [
        ("--agent writer", "kept net"), ("--agent write", ""), ("--outcome rejected", "net"),
        ("--outcome pending", "edited"), ("--outcome failed", "large-2"),
        ("--outcome succeeded", "kept large hostile"), ("--outcome undone", "kept"),
        ("--category network", "net"), ("--agent writer --outcome done", "kept"),
        ("--grep needleINscript", "large"), ("--grep 2999\n3000", "large"),
        ("--grep 42th", "large-2"),
        ("--grep TODAY", "net"), ("--grep É", "hostile"), ("--grep \"'><img", "hostile"),
        ("--grep login_uid", ""), (f"--grep {everything[1]['salt']}", ""),
    ]:
        expected = [record for record in everything if record.get("id") in ids.split()]
        assert chosen(me, *options.split(" ")) == expected, options


def test_times_are_local_unless_they_say(me, state):
    times = ["2020-01-31T22:59:59.999Z", "2020-01-31T23:00:00.000Z", "2020-02-01T08:30:15.000Z"]
    write_chain(state / "audit.jsonl", (tail_of({"time": t, "event": "stopped"}) for t in times))
    zone = {"TZ": "CET-1"}
    for options, seqs in [
        (["--since", "2020-02-01"], [2, 3]), (["--until", "2020-02-01"], [1]),
        (["--since", "2020-02-01T00:00:00Z"], [3]), (["--since", "2020-02-01 09:30"], [3]),
        (["--since", "2020-02-01 09:30:16"], []), (["--until", times[1]], [1]),
        (["--since", "2020-01-31T18:00-05:00"], [2, 3]), (["--since", "2h"], []),
        (["--until", "yesterday"], [1, 2, 3]), (["--since", "99999d"], [1, 2, 3]),
    ]:
        assert [record["seq"] for record in chosen(me, *options, env=zone)] == seqs, options
    assert me.run("log", "-n", "1", env=zone).stdout.startswith("2020-02-01 09:30:15")


def test_bad_usage_names_the_cause(me, state):
    for words, cause in [
        (["--since", "2020"], "is not a time"), (["--category", "web"], "network, subprocess"),
        (["nothing"], "no proposal"), (["lar"], "more than one"), (["prune"], "--older-than"),
        (["verify", "--expect", "12"], "is not a checkpoint"), (["export", state], "not empty"),
        (["--dir", me.home], "audit.jsonl"), (["prune", "--older-than", "2999-01-01"], "future"),
    ]:
        done = me.run("log", *words)
        assert done.returncode == 125 and cause in done.stderr, (words, done.stderr)


def test_a_story_is_told_whole(me, state):
    told = me.run("log", "kep", check=True).stdout
    assert re.findall(r"^\d{4}\S+ \S+  (\S+)", told, re.M) == [
        "proposed", "approved", "finished", "keeping", "kept", "undoing", "undone"]
    for fact in ["tidy.sh", "from writer", "tidy the notes", "1 | echo new line > notes.txt",
                 f"uid {me.uid}, login uid", "Rule set", "/sh", "memory 2G", "approve=ask",
                 "exit 0", "-old line", "+new line"]:
        assert fact in told, fact
    assert "| 3000" in me.run("log", "large").stdout
    assert "network" in me.run("log", "net").stdout
    assert "+echo second draft" in me.run("log", "edited").stdout


@pytest.mark.parametrize("words", [[], ["hostile"], ["--json"]])
def test_no_control_character_is_printed(me, state, words):
    printed = me.run("log", *words, check=True).stdout
    assert "hostile" in printed and not re.search("[\x00-\x08\x0b-\x1f\u202e]", printed)


def test_a_damaged_line_is_passed_over_and_owned_up_to(me, state):
    lines = lines_of(state)
    (state / "audit.jsonl").write_bytes(b"".join([lines[0], b"rubbish\n", *lines[2:]]))
    done = me.run("log")
    assert done.returncode == 1 and "log verify" in done.stderr
    assert done.stdout.count("\n") == len(lines) - 1


def test_follow_prints_a_story_once_it_matches(me):
    gate = me.serve()
    gate.propose("echo", "--id", "before")
    follower = gate.start("log", "--follow", "--json", "--outcome", "rejected")
    for id in ["before", "after"]:
        gate.propose("echo", "--id", id)
        gate.propose("echo", "--id", f"not-{id}")
        gate.run("reject", id, check=True)
        heard = [json.loads(follower.stdout.readline()) for _ in range(2)]
        assert [(r["id"], r["event"]) for r in heard] == [(id, "proposed"), (id, "rejected")]
    follower.stdout.close()
    assert follower.wait(60) == 0


def test_a_checkpoint_anchors_the_end(me, state):
    lines = lines_of(state)
    checkpoint = me.run("log", "checkpoint", check=True).stdout
    assert checkpoint == f"{len(lines)}:{sha256(lines[-1][:-1])}\n"
    assert "unanchored" in me.run("log", "verify", check=True).stdout
    assert "unanchored" not in me.run("log", "verify", "--expect", checkpoint, check=True).stdout

    (state / "audit.jsonl").write_bytes(b"".join(lines)[:-9])
    assert "crash" in me.run("log", "verify", check=True).stdout
    done = me.run("log", "verify", "--json", "--expect", f"checkpoint {checkpoint}")
    assert (done.returncode, json.loads(done.stdout)["bad_record"]) == (1, len(lines))


def test_verify_names_the_changed_record(me, state):
    seq = next(record["seq"] for record in chosen(me) if record["event"] == "rejected")
    (state / "audit.jsonl").write_bytes(b"".join(lines_of(state)).replace(b"not today", b"ok"))
    done = me.run("log", "verify")
    assert done.returncode == 1 and f"FAILED at record {seq}:" in done.stdout
    assert me.run("log", "export", "out").returncode == 1
    assert f"FAILED at record {seq}:" in (me.home / "out/index.html").read_text()


def blank(line):
    kept = kept_part(line)
    return line if kept == line else kept.ljust(len(line) - 1) + b"}"


def move_marker(line):
    """To the start of the body, with the hash that fits it there."""
    envelope, status, rest = MARKER.sub(b"", line).partition(b'"status":"pending"')
    return envelope + status + b',"erasable":"%s"' % sha256(rest).encode() + rest


def rewrite_content(line):
    kept = kept_part(line)
    rest = line[len(kept):].replace(b"tidy", b"wipe")
    return kept[:-65] + sha256(rest).encode() + b'"' + rest


@pytest.mark.parametrize("tamper, seq, cause", [
    (lambda line: re.sub(rb'(?<="prev_kept":")\w+', b"f" * 64, line), 2, "prev_kept"),
    (lambda line: re.sub(rb',"prev_kept":"\w+"', b"", line), 2, "does not start as"),
    (lambda line: re.sub(rb'"v":2(.*),"prev_kept":"\w+"', rb'"v":1\1', line), 2, "older"),
    (move_marker, 3, "prev_kept"),
    (lambda line: MARKER.sub(b"", line), 3, "prev_kept"),
    (rewrite_content, 3, "prev_kept"),
    (lambda line: line.replace(b"tidy", b"wipe"), 2, "marker"),
    (blank, 2, "marker"),
], ids=["changed", "dropped", "downgraded", "marker_moved", "marker_dropped", "marker_refitted",
        "content_changed", "content_blanked"])
def test_the_kept_chain_finds_what_a_new_prev_hides(me, state, tamper, seq, cause):
    lines = [line[:-1] for line in lines_of(state)]
    lines[1] = tamper(lines[1])
    for at in range(2, len(lines)):
        lines[at] = re.sub(rb'(?<="prev":")\w+', sha256(lines[at - 1]).encode(), lines[at], count=1)
    (state / "audit.jsonl").write_bytes(b"\n".join([*lines, b""]))
    done = me.run("log", "verify")
    assert done.returncode == 1 and f"FAILED at record {seq}:" in done.stdout
    assert cause in done.stdout


def test_the_kept_parts_alone_lead_to_a_checkpoint(me, state):
    kept = NO_HASH
    for seq, line in enumerate((blank(line[:-1]) for line in lines_of(state)), 1):
        assert json.loads(line)["prev_kept"] == kept
        kept = kept_hash(kept, line)
    me.run("log", "verify", "--expect", f"{seq}:{kept}", check=True)
    assert me.run("log", "verify", "--expect", f"{seq - 1}:{kept}").returncode == 1


def test_no_content_is_in_a_kept_part(me):
    workspace = me.write("work/CANARY/notes", "CANARY\n").parent.parent
    gate = me.serve("--workspace", workspace, "--sessions")
    words = ["--name", "CANARY.sh", "--agent", "CANARY", "--reason", b"CANARY\xff",
             "--context", "CANARY", "--session", "CANARY", "--", "CANARY"]
    code = "export V=CANARY; cat notes; ls /CANARY; touch /CANARY; echo new >>notes"
    for id in "first", "second":
        gate.propose("echo CANARY", "--id", id, *words, cwd=workspace / "CANARY")
        gate.run("edit", id, "-", input=code, check=True)
        gate.run("approve", id, "--always", check=True)
        gate.reaches(id, "held")
    for command in "keep second", "keep first CANARY", "undo first", "discard second":
        gate.run(*command.split())
    gate.run("reject", gate.propose("curl CANARY.test", "--host", "CANARY.test"), "-m", "CANARY")
    gate.pipe('{"id": "CANARY", "name": "CANARY", "agent": "CANARY", "language": "CANARY"}\n')
    wait_for(lambda: gate.records("refused"))
    gate.close()
    with open(gate.dir / "audit.jsonl", "ab") as log:
        log.write(b"CANARY")
    gate.open()
    lines = (gate.dir / "audit.jsonl").read_bytes().splitlines()
    assert {json.loads(line)["event"] for line in lines if b"CANARY" in line} >= {
        "proposed", "edited", "standing", "finished", "kept", "conflict", "undone", "rejected",
        "refused", "recovered"}
    kept = [json.loads(blank(line)) for line in lines]
    assert not [record for record in kept if "canary" in json.dumps(record).lower()]
    assert not [record for record in kept if re.search("sha256|base64", json.dumps(record))]
    assert all({"by", "uid", "digest"} <= set(record)
               for record in kept if record["event"] == "approved")
    salts = [json.loads(line)["salt"] for line in lines if MARKER.search(line)]
    assert len(set(salts)) == len(salts)


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_the_manuals_recipe_checks_the_log(me, state):
    recipe = re.search(r"```sh\n(prev=.*?)```", (CHECKOUT / "docs/audit.md").read_text(), re.S)[1]
    checkpoint = me.run("log", "checkpoint").stdout
    assert me.call(["sh", "-ec", recipe], cwd=state, check=True).stdout == checkpoint
    (state / "audit.jsonl").write_bytes(b"".join(lines_of(state)).replace(b"not today", b"ok"))
    assert "broken" in me.call(["sh", "-c", recipe], cwd=state).stdout


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_an_export_stands_alone_and_holds_only_text(me, state):
    checkpoint = me.run("log", "checkpoint").stdout.strip()
    me.run("log", "export", "out", check=True, env={"LANG": "C"})
    shutil.rmtree(state)
    me.run("log", "verify", "out", "--expect", checkpoint, check=True)
    page = Page(me.home / "out/index.html")
    assert not page.tags & {"script", "img", "link", "a", "iframe", "object", "form"}
    assert not [name for name in page.attributes if name.startswith(("on", "src", "href"))]
    assert "url(" not in page.text and "@import" not in page.text
    shown = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)>^[]0;title^G<U+202E>é"
    assert page.text.count(shown) == 4
    for text in [checkpoint, "+new line", "+echo second draft", "not today", "outside the record"]:
        assert text in page.text


def test_an_export_says_what_its_page_leaves_out(me, state):
    me.run("log", "export", "out", "--agent", "counter", "-n", "1", check=True)
    text = Page(me.home / "out/index.html").text
    assert "42th" in text and "NeedleInScript" not in text and "1 proposal of the 6" in text
    assert lines_of(me.home / "out") == lines_of(state)


@pytest.mark.parametrize("running", [False, True])
def test_a_pruned_log_verifies(user, running):
    gate = user.serve()
    gate.propose(LARGE, "--id", "old")
    gate.propose(LARGE + "# other\n", "--id", "waiting")
    gate.run("approve", "old", check=True)
    gate.reaches("old", "done")
    if not running:
        gate.close()
    time.sleep(0.002)  # Ages go by the millisecond.

    def prune(age):
        return json.loads(gate.run("log", "prune", "--json", "--older-than", age).stdout)["removed"]

    assert (prune("1d"), prune("0"), prune("0")) == (0, 2, 0)
    pruned = gate.records("pruned")[1]
    assert pruned["uid"] == user.uid and sha256(LARGE.encode()) in pruned["blobs"]
    assert "2 blobs" in gate.run("log", "verify", check=True).stdout
    assert "pruned" in gate.run("log", "old", check=True).stdout

    if not running:
        gate.open()
    gate.run("approve", "waiting", check=True)
    assert gate.json("wait", "waiting")["stdout"].endswith("3000\n")
    gate.run("log", "verify", check=True)
