"""What one command of a session starts, later ones can use, see and end, with the usual tools."""

import glob
import http.server
import threading

import pytest
from drafts import LATER, command, output, serve

SERVER = "require('http').createServer((_, reply) => reply.end('up')).listen(3000)"
POSTGRESQL = glob.glob("/usr/lib/postgresql/*/bin/initdb")
AWAIT = "until curl -s localhost:3000; do sleep 0.02; done"


@pytest.fixture(params=["watched", "unwatched"])
def gate(request, user, holder):
    user.write("project/server.js", SERVER)
    wrapper = [holder] if request.param == "unwatched" else []
    return serve(user, user.home / "project", *LATER, wrapper=wrapper)


def test_a_server_is_found_by_its_port_and_killed(gate):
    started = command(gate, f"(sleep 0.1; exec node server.js) & {AWAIT}")
    assert started["stdout"] == "up" and "could not reach" not in str(started.get("notes"))
    pid = output(gate, "pgrep -f 'node server'").strip()
    assert output(gate, "lsof -ti :3000") == f"{pid}\n"
    assert f"pid={pid}," in output(gate, "ss -ltnp")
    output(gate, "kill $(lsof -ti :3000); while curl -s localhost:3000; do sleep 0.02; done")
    assert output(gate, f"nohup node server.js &> /tmp/log & {AWAIT}") == "up"


def test_a_time_out_spares_what_others_started(gate):
    output(gate, f"setsid node server.js & {AWAIT}")
    late = command(gate, "setsid -f sleep 1001; sleep 1002", "s", "--timeout", "0.3")
    assert late["stop_reason"] == "timeout"
    assert output(gate, f"{AWAIT}; pgrep sleep || :") == "up"


def test_a_debugger_has_its_own_processes_and_leftovers_but_no_running_command(gate):
    attach = "import ctypes, sys; print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"
    output(gate, "sleep 1001 & echo $! > /tmp/left; mkfifo /tmp/go")
    gate.propose("echo $$ > /tmp/go; sleep 1002", "--session", "s", "--shell", "other")
    assert output(gate, f"for pid in $(cat /tmp/go /tmp/left); do python3 -c '{attach}' $pid; done"
                  ) == "-1\n0\n"
    assert "Breakpoint 1," in output(gate, """
echo 'int main(void) { return 0; }' | cc -g -xc -o /tmp/program -
gdb -batch -ex 'break main' -ex run /tmp/program""")


@pytest.mark.skipif(not POSTGRESQL, reason="needs PostgreSQL, whose package starts a service")
def test_postgresql_serves_later_commands(user):
    programs = POSTGRESQL[0].removesuffix("/initdb")
    gate = serve(user, user.folder("project"), *LATER)
    output(gate, f"export PATH={programs}:$PATH PGDATA=~/data PGHOST=$HOME PGDATABASE=postgres; "
                 "initdb --no-sync; pg_ctl start -o '-k $HOME -F'")
    made = command(gate, "psql -c 'create table t as select 7 as n'")
    assert made["exit_code"] == 0 and "could not reach" not in str(made.get("notes"))
    assert output(gate, "psql -h localhost -Atc 'select n from t'; pg_ctl -s stop") == "7\n"


def test_a_grant_ends_with_its_command(me):
    class Quiet(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        gate = me.serve("--sessions")

        def approved(code, *hosts):
            id = gate.propose(code, "--session", "s", *(f"--host={host}" for host in hosts))
            gate.run("approve", id, *(f"--grant={host}" for host in hosts), check=True)
            return gate.json("wait", id)

        fetch = f"curl -sw '%{{http_code}}' http://{host}/"
        granted = approved(f"mkfifo /tmp/go /tmp/said; {fetch}\n"
                           f"(read -r _ < /tmp/go; {fetch} > /tmp/said) &", host)
        assert granted["stdout"] == "204"
        assert [seen["target"] for seen in granted["observed"] if seen.get("allowed")] == [host]
        assert approved("echo > /tmp/go; cat /tmp/said")["stdout"] == "000"
        server.shutdown()
