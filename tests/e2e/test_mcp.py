"""The MCP tools, with a gate behind them."""

import base64
import json

import pytest
from harness import wait_for
from mcp_support import Mcp


def pending(gate, count=1):
    wait_for(lambda: sum(row["status"] == "pending" for row in gate.list()) == count, "proposals")


def read_in_parts(mcp, **query):
    data, offset = b"", 0
    while offset is not None:
        part = mcp.call("wait_for_result", offset=offset, **query)
        assert not part["isError"], part
        data += (part["content"].encode() if "content" in part
                 else base64.b64decode(part["content_base64"]))
        offset = part.get("next_offset")
    return data


def test_it_finds_a_gate_that_starts_later(user):
    mcp = Mcp(user)
    report = mcp.run("echo early")
    assert report["isError"] and "no gate is running" in report["summary"]
    user.serve("--approve", "all", dir=user.home / ".local/state/signoff/default")
    assert mcp.run("echo late")["stdout"] == "late\n"
    assert "empty folder" in mcp.ask("tools/list")["result"]["tools"][0]["description"]
    assert mcp.end() == []


def test_the_proposals_fields_arrive(me):
    start = me.folder("project/below")
    gate = me.serve("--approve", "all", "--workspace", start.parent)
    mcp = Mcp(gate, cwd=start)
    mcp.ask("initialize", protocolVersion="2025-06-18", clientInfo={"name": "some client"})
    report = mcp.run('echo "$1" "$PWD"; echo bad >&2; exit 3', args=["a b"], name="n.sh",
                     reason="to see", cwd="/")
    assert (report["stdout"], report["stderr"]) == (f"a b {start}\n", "bad\n")
    assert report["exit_code"] == 3 and report["isError"]
    (record,) = gate.records("proposed")
    assert (record["agent"], record["name"], record["reason"]) == ("some client", "n.sh", "to see")
    assert str(start.parent) in mcp.ask("tools/list")["result"]["tools"][0]["description"]
    assert mcp.end() == []


def test_files_travel_as_content(me):
    gate = me.serve("--approve", "all")
    mcp = Mcp(gate, cwd=me.folder("here"))
    secret = me.write("secret", "canary")
    inputs = [{"path": "in/a.txt", "content": "é\n"}, {"path": "b", "content_base64": "AP8="}]
    mcp.begin("run_script", code=f"cp in/a.txt text; cp b bytes; ln -s {secret} link",
              language="sh", inputs=inputs, id="copy")
    wait_for(gate.list, "the proposal")
    gate.reaches("copy", "held")
    gate.run("keep", "copy", check=True)
    report = mcp.report()
    files = {file["path"]: file for file in report["files"]}
    assert files["text"]["content"] == "é\n" and files["bytes"]["content_base64"] == "AP8="
    assert "canary" not in json.dumps(report)
    for path in "link", str(secret):
        assert mcp.call("wait_for_result", id=report["id"], file=path)["isError"]
    assert list((me.home / "here").iterdir()) == []
    assert mcp.end() == []


def test_a_large_result_fits_and_can_be_read_in_parts(me):
    mcp = Mcp(me.serve("--approve", "all", "--changes", "keep"))
    report = mcp.run("""if 1:
        import sys
        text = "".join(f"línea {n}\\n" for n in range(9000))
        sys.stdout.buffer.write(text.encode())
        sys.stderr.write("\\1" * 50000)
        open("big.txt", "wb").write(text.encode())
        open("big.bin", "wb").write(bytes(range(256)) * 100)
        for n in range(300):
            open(f"small-{n}", "w").write("x" * 200)
        """, "python")
    text = "".join(f"línea {n}\n" for n in range(9000)).encode()
    assert report["stdout"].startswith("línea 0\n") and report["stdout"].endswith("8999\n")
    assert "left out" in report["stdout"] and "\ufffd" not in report["stdout"]
    assert "of 302" in report["summary"] and "did not fit" in report["summary"]
    assert read_in_parts(mcp, id=report["id"], stream="stdout") == text
    assert read_in_parts(mcp, id=report["id"], file="big.txt") == text
    assert read_in_parts(mcp, id=report["id"], file="big.bin") == bytes(range(256)) * 100
    assert mcp.end() == []


def test_calls_run_concurrently_and_say_what_the_person_did(me):
    gate = me.serve()
    mcp = Mcp(gate)
    for id in "rejected", "edited", "discarded":
        mcp.begin("run_script", code="echo mine\n" + "touch f" * (id == "discarded"), id=id,
                  language="sh")
    pending(gate, 3)

    gate.run("approve", "discarded", check=True)
    gate.reaches("discarded", "held")
    gate.run("discard", "discarded", "-m", "not there", check=True)
    report = mcp.report()
    assert report["isError"] and "changes were discarded: not there" in report["summary"]

    gate.run("edit", "edited", me.write("new.sh", "echo theirs\n"), check=True)
    gate.run("approve", "edited", check=True)
    report = mcp.report()
    assert report["stdout"] == "theirs\n" and not report["isError"]
    assert "edited the script" in report["summary"] and "+echo theirs" in report["edit"]

    gate.run("reject", "rejected", "-m", "too broad", check=True)
    report = mcp.report()
    assert report["isError"] and "did not run" in report["summary"]
    assert "too broad" in report["summary"] and "exit_code" not in report
    assert mcp.end() == []


def test_a_slow_person_is_no_refusal(me):
    gate = me.serve()
    mcp = Mcp(gate, "--wait", "0.3")
    mcp.send("tools/call", name="run_script", arguments={"code": "echo hi", "language": "sh"},
             _meta={"progressToken": "t"})
    report = mcp.report()
    assert not report["isError"] and "wait_for_result" in report["summary"]
    steps = [message["params"]["progress"] for message in mcp.heard]
    assert steps == sorted(set(steps))
    assert {message["params"]["progressToken"] for message in mcp.heard} <= {"t"}

    def reaches(status):
        return wait_for(lambda: (again := mcp.call("wait_for_result", id=report["id"]))["status"]
                        == status and again, status)

    reaches("pending")
    gate.run("approve", report["id"], check=True)
    assert reaches("done")["stdout"] == "hi\n"
    assert len(mcp.heard) == len(steps) and mcp.end() == []


def test_progress_tells_that_a_person_is_needed(me):
    mcp = Mcp(me.serve())
    mcp.send("tools/call", name="run_script", arguments={"code": "echo hi"},
             _meta={"progressToken": 0})
    wait_for(lambda: mcp.ask("ping") and mcp.heard, "progress")
    assert mcp.heard[0]["params"]["progressToken"] == 0
    wait_for(lambda: mcp.ask("ping") and "person" in mcp.heard[-1]["params"]["message"], "news")


def test_cancelling_withdraws_and_is_not_answered(me):
    gate = me.serve()
    mcp = Mcp(gate)
    first = mcp.begin("run_script", code=":", language="sh", id="first")
    mcp.begin("run_script", code=":", language="sh", id="second")
    waiting = mcp.begin("wait_for_result", id="second")
    pending(gate, 2)
    for id in waiting, first, "unknown":
        mcp.notify("notifications/cancelled", requestId=id)
    gate.reaches("first", "withdrawn")
    assert gate.show("second")["status"] == "pending"
    mcp.begin("withdraw", id="second")
    reports = [mcp.report(), mcp.report()]
    assert [report["status"] for report in reports] == ["withdrawn"] * 2
    assert sorted(report["isError"] for report in reports) == [False, True]
    assert mcp.end() == []


@pytest.mark.parametrize("how", ["end of input", "killed"])
def test_leaving_withdraws_even_what_was_answered_as_pending(me, how):
    gate = me.serve()
    mcp = Mcp(gate, "--wait", "0.05")
    id = mcp.run(":")["id"]
    pending(gate)
    mcp.process.kill() if how == "killed" else mcp.end()
    gate.reaches(id, "withdrawn")


def test_a_gate_that_dies_is_told_with_the_id(me):
    gate = me.serve()
    mcp = Mcp(gate)
    mcp.begin("run_script", code="echo again", language="sh")
    pending(gate)
    gate.kill()
    report = mcp.report()
    assert report["isError"] and "wait_for_result" in report["summary"]
    gate.open()
    gate.run("approve", report["id"], check=True)
    assert mcp.call("wait_for_result", id=report["id"])["stdout"] == "again\n"
    assert mcp.end() == []


def test_what_is_far_too_large_is_refused_unread(me):
    mcp = Mcp(me.serve("--approve", "all"))
    assert "limit of 4 MiB" in mcp.run("echo ran\n" + "#" * 30_000_000)["summary"]
    assert "apart from its script" in mcp.run(":", context="x" * 30_000_000)["summary"]
    assert mcp.run("echo ran", context="word\n" * 200_000)["stdout"] == "ran\n"
