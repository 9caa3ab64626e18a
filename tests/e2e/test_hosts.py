"""Granted hosts, from the script's side. Every server is the test's own, on loopback."""

import http.server
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from harness import DEADLINE
from test_remote import start_sleeper

FETCH = """
import sys, urllib.error, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).read().decode())
    except urllib.error.HTTPError as error:
        print(error.code)
"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)) or b"hello"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(tls=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.paths = []
        server.host = f"127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def granted_run(user, host, code, *words, lang="sh"):
    gate = user.serve("--changes", "discard")
    id = gate.propose(code, "--host", host, *words, lang=lang)
    gate.run("approve", id, "--grant", host, check=True)
    return gate.json("wait", id)


def connections(result):
    return {seen["target"]: seen for seen in result["observed"] if seen["kind"] == "connect"}


def test_only_the_granted_host_is_reached_and_both_are_recorded(user, serve):
    granted, other = serve(), serve()
    result = granted_run(user, granted.host, FETCH, "--", f"http://{granted.host}/a?b",
                         f"http://{other.host}/", lang="python")
    assert result["stdout"] == "hello\n403\n"
    assert (granted.paths, other.paths) == (["/a?b"], [])
    seen = connections(result)
    assert set(seen) == {granted.host, other.host}
    assert seen[granted.host]["allowed"] and not seen[other.host].get("allowed")
    assert seen[granted.host]["bytes_sent"] > 0 and seen[granted.host]["bytes_received"] > 5
    assert f"--host {other.host}" in json.dumps(result)


def test_a_grant_opens_no_way_around_the_proxy(me, serve):
    server = serve()
    code = f"import socket; socket.create_connection(('127.0.0.1', {server.server_port}))"
    assert "ConnectionRefusedError" in granted_run(me, server.host, code, lang="python")["stderr"]


def test_asking_is_not_being_granted(me, serve):
    server = serve()
    gate = me.serve()
    id = gate.propose(FETCH, "--host", server.host, "--", f"http://{server.host}/", lang="python")
    gate.run("approve", id, check=True)
    assert gate.json("wait", id)["exit_code"] == 1
    assert server.paths == []


@pytest.mark.skipif(not shutil.which("curl") or not shutil.which("openssl"), reason="needs curl")
def test_curl_uploads_in_the_clear_and_through_tls(me, serve):
    key, certificate = me.base / "key", me.base / "authority.crt"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    code = 'seq 100000 > data; curl -sS --cacert authority.crt --data-binary @data "$1" | cmp data'
    for scheme, server in (("http", serve()), ("https", serve(tls))):
        result = granted_run(me, server.host, code, "--input", certificate, "--",
                             f"{scheme}://{server.host}/")
        assert result["exit_code"] == 0, result
        assert connections(result)[server.host]["bytes_sent"] > 588895


def test_a_malformed_host_is_refused_at_once(me):
    done = me.serve().run("submit", "--host", "https://a.test/", "--lang", "sh", "-c", ":")
    assert done.returncode == 125 and "leave out the scheme" in done.stderr


def proxies_below(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    names = {child: Path(f"/proc/{child}/comm").read_text().strip() for child in children}
    return [int(child) for child, name in names.items() if name == "signoff-proxy"] + [
        below for child, name in names.items() if name == "signoff"
        for below in proxies_below(child)]


TWO_TRIES = """
import sys, urllib.request
for _ in range(2):
    try:
        print(urllib.request.urlopen(sys.argv[1]).read().decode())
    except OSError as error:
        print(type(getattr(error, "reason", error)).__name__)
"""


@pytest.mark.parametrize("runner", [[], ["--runner", "signoff worker"]], ids=["local", "worker"])
def test_a_killed_proxy_fails_closed_and_later_runs_carry_on(me, serve, runner):
    later = serve()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE)
        host = f"127.0.0.1:{server.getsockname()[1]}"
        gate = me.serve("--approve", "all", "--allow-host", host, "--allow-host", later.host,
                        *runner)
        id = gate.propose(TWO_TRIES, "--host", host, "--", f"http://{host}/", lang="python")
        with server.accept()[0] as peer:
            assert peer.recv(3) == b"GET"
            peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf of it")
            proxy, = proxies_below(gate.process.pid)
            status = Path(f"/proc/{proxy}/status").read_text()
            assert "\nSeccomp:\t2\n" in status and "\nNoNewPrivs:\t1\n" in status
            os.kill(proxy, signal.SIGKILL)
            result = gate.json("wait", id)
    first, second = result["stdout"].split()
    # The second may be queued on the listener before the kernel has closed that too.
    assert first == "ConnectionResetError" and second.startswith("Connection")
    assert "the proxy failed" in json.dumps(result) and connections(result)[host]["allowed"]
    result = gate.submit(FETCH, "--host", later.host, "--", f"http://{later.host}/", lang="python")
    assert result["stdout"] == "hello\n" and "the proxy failed" not in json.dumps(result)
    assert not proxies_below(gate.process.pid)


def test_a_run_without_hosts_starts_no_proxy(me):
    gate = me.serve("--approve", "all")
    id, _ = start_sleeper(gate)
    assert gate.show(id)["status"] == "running"
    assert not proxies_below(gate.process.pid)
