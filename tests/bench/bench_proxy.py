"""The allowed-hosts proxy and a remote worker, each beside the same work without it."""

import contextlib
import http.server
import os
import statistics
import threading

from measure import bench_user, medians, ms, row, spawner, table

MEBIBYTE = bytes(1 << 20)
# Prints the seconds that the transfers took, so that starting it does not count.
CLIENT = """
import socket, sys, time, os
port, count, size = map(int, sys.argv[1:])
proxy = os.environ.get("http_proxy")
address = ("127.0.0.1", int(proxy.rsplit(":", 1)[1]) if proxy else port)
prefix = f"http://127.0.0.1:{port}" if proxy else ""
room = bytearray(1 << 20)
start = time.perf_counter()
for _ in range(count):
    with socket.create_connection(address) as peer:
        peer.sendall(f"GET {prefix}/{size} HTTP/1.0\\r\\n\\r\\n".encode())
        assert peer.recv(12, socket.MSG_WAITALL).endswith(b"200")
        assert sum(iter(lambda: peer.recv_into(room), 0)) > size << 20
print(time.perf_counter() - start)
"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        for _ in range(int(self.path[1:])):
            self.wfile.write(MEBIBYTE)


@contextlib.contextmanager
def local_server():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def bench_proxy(user, port):
    host = f"127.0.0.1:{port}"
    gate = user.serve("--approve", "all", "--allow-host", host)
    table("Allowed hosts, on loopback", "work", "through the proxy", "direct, no sandbox", "ratio")
    for count, size in ((1, 100), (1, 1000), (100, 0), (1000, 0)):
        words = [port, count, size]
        pairs = [(gate.submit(CLIENT, "--host", host, "--", *words, lang="python")["stdout"],
                  user.call(["python3", "-c", CLIENT, *words], check=True).stdout)
                 for _ in range(5)]
        ours, direct = (statistics.median(map(float, times)) for times in zip(*pairs))
        row(f"download {size:,} MiB" if size else f"{count:,} requests", ms(ours), ms(direct),
            f"{ours / direct:.1f}×")


def bench_worker(user):
    table("A worker on this machine", "workspace", "through `signoff worker`", "no runner",
          "in a session on the worker", "in a session here")
    for files in (0, 1000, 10000):
        project = user.folder(f"project-{files}")
        for number in range(files):
            user.write(project / str(number // 100) / str(number), os.urandom(4096))
        gates = [user.serve("--approve", "all", "--sessions", "--workspace", project, *runner)
                 for runner in (["--runner", "signoff worker"], [])]
        for gate in gates:
            gate.submit(":", "--session", "s")
        runs = [spawner([user.binary, "submit", "--dir", gate.dir, *session, "--lang", "sh", "-c",
                         ":"], user.env) for session in ([], ["--session", "s"]) for gate in gates]
        row(f"{files:,} files of 4 KiB", *map(ms, medians(*runs)))


with bench_user() as me, local_server() as server_port:
    bench_proxy(me, server_port)
    bench_worker(me)
