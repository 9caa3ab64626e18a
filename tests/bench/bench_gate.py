"""The whole gate beside a bare sandbox, through the interfaces that agents call."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

from measure import BINARY, bench_user, medians, ms, row, seconds, spawner, table

RUNS = 300
PAUSE = 0.02
CALLERS = 4
BURST = 1000
BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev",
         "--tmpfs", "/tmp",
         *(word for name in ("bin", "lib", "lib64") if os.path.islink(f"/{name}")
           for word in ("--symlink", f"usr/{name}", f"/{name}")),
         "sh", "-c", ":"]
AGENT_SANDBOXES = {"srt": ["srt", "-c", ":"],
                   "codex sandbox": ["codex", "sandbox", "sh", "-c", ":"]}


def mcp_caller(gate):
    server = gate.start("mcp", stdin=subprocess.PIPE)

    def ask(method, **params):
        request = dict(jsonrpc="2.0", id=1, method=method, params=params)
        server.stdin.write(json.dumps(request) + "\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    def call():
        result = ask("tools/call", name="run_script", arguments={"code": ":", "language": "sh"})
        assert result["structuredContent"]["exit_code"] == 0, result

    ask("initialize", protocolVersion="2025-06-18", capabilities={},
        clientInfo={"name": "bench", "version": "1"})
    return call


def repeat(argv, env):
    run = spawner(argv, env)
    for _ in range(BURST // CALLERS):
        run()


def burst(pool, argv, env):
    return lambda: list(pool.map(repeat, [argv] * CALLERS, [env] * CALLERS))


def main():
    if not shutil.which("bwrap"):
        raise SystemExit("this benchmark needs bubblewrap as its peer")
    peer = subprocess.check_output(["bwrap", "--version"], text=True).strip()
    bwrap = [shutil.which("bwrap"), *BWRAP[1:]]
    with bench_user() as user, ProcessPoolExecutor(CALLERS) as pool:
        gate = user.serve("--approve", "all")
        env = {**user.env, "SIGNOFF_DIR": str(gate.dir)}
        submit = [BINARY, "submit", "--lang", "sh", "-c", ":"]
        bare, plain, submitted, called = medians(
            spawner(bwrap, env), spawner(["/bin/sh", "-c", ":"], env), spawner(submit, env),
            mcp_caller(gate), runs=RUNS, pause=PAUSE)
        table(f"One trivial run, beside {peer}", "through", "median", "to bubblewrap", "target")
        row("no sandbox", ms(plain), f"{plain / bare:.2f}×", "")
        row("`bwrap --unshare-all`", ms(bare), "1×", "")
        row("`signoff submit`", ms(submitted), f"{submitted / bare:.2f}×", "at most 0.5×")
        row("a running `signoff mcp`", ms(called), f"{called / bare:.2f}×", "at most 0.35×")
        for name, argv in AGENT_SANDBOXES.items():
            if shutil.which(argv[0]):
                (taken,) = medians(spawner(argv, {**os.environ, "HOME": str(user.home)}), runs=10)
                row(f"`{name}`", ms(taken), f"{taken / bare:.0f}×", "")

        theirs, ours = medians(burst(pool, bwrap, env), burst(pool, submit, env), runs=3)
        table(f"{BURST:,} runs from {CALLERS} callers", "through", "runs a second", "to bubblewrap",
              "target")
        row("`bwrap --unshare-all`", f"{BURST / theirs:,.0f}", "1×", "")
        row("`signoff submit`", f"{BURST / ours:,.0f}", f"{theirs / ours:.2f}×", "at least 1.5×")
        gate.close()
        table("Start-up", "work", "time")
        row(f"`signoff serve` until ready, with {len(gate.records()):,} records",
            ms(seconds(gate.open)))


if __name__ == "__main__":
    main()
