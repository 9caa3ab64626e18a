"""`signoff mcp` as a protocol server. None of this needs a gate."""

import json

import pytest
from mcp_support import META, STATELESS, Mcp


@pytest.fixture
def mcp(me):
    server = Mcp(me)
    yield server
    assert server.end() == []


@pytest.mark.parametrize("asked, agreed", [
    *((version, version) for version in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")),
    ("2026-07-28", "2025-11-25"), ("1999-01-01", "2025-11-25")])
def test_handshake(mcp, asked, agreed):
    result = mcp.ask("initialize", protocolVersion=asked, capabilities={})["result"]
    assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})
    assert result["serverInfo"]["name"] == "signoff"
    mcp.notify("notifications/initialized")
    assert mcp.ask("ping")["result"] == {}


def test_stateless_results_carry_their_type_and_cache_hints(mcp):
    found = mcp.ask("server/discover", _meta=STATELESS)["result"]
    listed = mcp.ask("tools/list", _meta=STATELESS)["result"]
    called = mcp.ask("tools/call", name="withdraw", arguments={}, _meta=STATELESS)["result"]
    assert "2026-07-28" in found["supportedVersions"] and found["capabilities"] == {"tools": {}}
    for result in found, listed:
        assert result["ttlMs"] >= 0 and result["cacheScope"] == "private"
    for result in found, listed, called:
        assert result["resultType"] == "complete"
        assert result["_meta"][META + "serverInfo"]["name"] == "signoff"


def test_stateless_requests_need_a_known_version_and_capabilities(mcp):
    error = mcp.ask("tools/list", _meta={**STATELESS, META + "protocolVersion": "2099"})["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099")
    assert "2026-07-28" in error["data"]["supported"]
    error = mcp.ask("tools/list", _meta={META + "protocolVersion": "2026-07-28"})["error"]
    assert error["code"] == -32602


def test_no_tool_decides(mcp):
    tools = mcp.ask("tools/list")["result"]["tools"]
    assert [tool["name"] for tool in tools] == ["run_script", "wait_for_result", "withdraw"]
    assert tools[0]["inputSchema"]["required"] == ["code"]
    assert "no network" in tools[0]["description"]
    assert mcp.ask("tools/call", name="approve", arguments={"id": "a"})["error"]["code"] == -32602


@pytest.mark.parametrize("line, id, code", [
    ("{not json", None, -32700),
    ("[" * 100_000, None, -32700),
    ("[" + '{"id": 1},' * 100_000 + "{}]", None, -32600),
    ("[]", None, -32600),
    ("7", None, -32600),
    ('{"id": 4, "method": "ping"}', 4, -32600),
    ('{"jsonrpc": "2.0", "id": {}, "method": "ping"}', None, -32600),
    ('{"jsonrpc": "2.0", "id": "a", "method": "resources/list"}', "a", -32601),
    ('{"jsonrpc": "2.0", "id": 0, "method": "tools/call"}', 0, -32602),
    ("x" * (33 << 20), None, -32600),
    (r'{"params": {"id": 1, "code": "\ud800"}, "method": "tools/call", "id": 2}', 2, -32700),
    ('{"id": "a", "method": "ping", "method": "ping"}', "a", -32700),
    ('{"id": 3, "method": "ping", "params": {"cut', 3, -32700),
    ('{"params": ' + "[" * 5000 + "]" * 5000 + ', "id": 4}', 4, -32700),
    ('{"params": [' + "1," * 100_000 + '1], "id": 5}', 5, -32600),
    ('{"params": "' + "x" * (33 << 20) + '", "id": 6}', 6, -32600),
    ('{"id": null, "params": nonsense}', None, -32700),
], ids=range(17))
def test_a_bad_line_gets_an_error_and_the_server_lives(mcp, line, id, code):
    mcp.write(line + "\r\n\n")
    answer = mcp.receive()
    assert (answer.get("id"), answer["error"]["code"]) == (id, code)
    assert ("id" in answer) == (id is not None)
    assert mcp.ask("ping")["result"] == {}


@pytest.mark.parametrize("tool, arguments, cause", [
    ("run_script", {}, "code"),
    ("run_script", {"code": 5}, "code"),
    ("run_script", {"code": ":", "inputs": [{"path": "/etc/passwd"}]}, "content"),
    ("run_script", {"code": ":", "inputs": {"../a": "b"}}, "relative"),
    ("wait_for_result", {}, "id"),
    ("wait_for_result", {"id": "a", "stream": "stdin"}, "stream"),
])
def test_bad_arguments_are_explained_to_the_model(mcp, tool, arguments, cause):
    report = mcp.call(tool, **arguments)
    assert report["isError"] and cause in report["summary"]


def test_a_batch_is_answered_as_one(mcp):
    messages = [{"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"jsonrpc": "2.0", "method": "x"}, 3]
    mcp.write(json.dumps(messages[1:2]) + "\n" + json.dumps(messages) + "\n")
    assert [answer.get("id", "none") for answer in mcp.receive()] == [1, "none"]
    mcp.write(r'[{"id": 1, "method": "\udc00"}, {"method": "x"}, {"method": "ping", "id": 2}]' "\n")
    assert [answer["id"] for answer in mcp.receive()] == [1, 2]


def test_all_is_answered_before_it_exits(me):
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    done = me.run("mcp", input="\n".join([line] * 200), check=True)
    assert len(done.stdout.splitlines()) == 200
