"""Drives the real binary as a user would: a home folder, commands and running gates."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DEADLINE = float(os.environ.get("SIGNOFF_TEST_DEADLINE", 60))
# Where the suite is started by root, these stand in for ordinary users.
ORDINARY_UID = 61001
SECOND_UID = 61002
SANITIZER_MARKS = ("AddressSanitizer", "LeakSanitizer", "runtime error:")


def wait_for(condition, what="a condition", deadline=DEADLINE):
    """Returns the condition's first true value."""
    end = time.monotonic() + deadline
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def assert_no_sanitizer_report(text):
    text = text.decode(errors="replace") if isinstance(text, bytes) else text or ""
    assert not any(mark in text for mark in SANITIZER_MARKS), text


class User:
    """Someone with a home folder and a plain environment, who runs signoff."""

    def __init__(self, binary, base, uid, groups=()):
        self.binary = str(binary)
        self.uid = uid
        self.groups = list(groups)
        self.base = Path(base)
        self.home = self.folder(self.base / f"home-{uid}")
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{Path(binary).parent}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        }
        self.processes = []
        self.gates = []

    def folder(self, path):
        """Makes a folder that this user owns. A relative path is in the home folder."""
        path = Path(path) if Path(path).is_absolute() else self.home / path
        if not path.exists():
            self.folder(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, path, content, mode=0o644):
        path = self.home / path
        self.folder(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.own(path)
        path.chmod(mode)
        return path

    def own(self, path):
        if self.uid != os.getuid():
            os.lchown(path, self.uid, self.uid)

    def spawn(self, argv, env=None, **options):
        """Starts any program as this user. It is ended with the test."""
        if self.uid != os.getuid():
            options.update(user=self.uid, group=self.uid, extra_groups=self.groups)
        defaults = dict(cwd=self.home, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                        stderr=subprocess.PIPE, text=True, start_new_session=True)
        process = subprocess.Popen([os.fsdecode(a) if isinstance(a, bytes) else str(a)
                                    for a in argv], env={**self.env, **(env or {})},
                                   **{**defaults, **options})
        self.processes.append(process)
        return process

    def call(self, argv, input=None, check=False, timeout=DEADLINE, **options):
        """Runs any program as this user, to its end."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(argv, **options)
        out, err = process.communicate(input, timeout)
        self.processes.remove(process)
        assert_no_sanitizer_report(err)
        assert not check or process.returncode == 0, f"{argv}: {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def start(self, *words, **options):
        return self.spawn([self.binary, *words], **options)

    def run(self, *words, **options):
        return self.call([self.binary, *words], **options)

    def serve(self, *gate_options, **options):
        gate = Gate(self, *gate_options, **options)
        gate.open()
        return gate

    def close(self):
        try:
            for gate in self.gates:
                gate.close()
        finally:
            for process in self.processes:
                if process.poll() is None:
                    process.kill()
                with process:
                    pass


class Gate:
    """A `signoff serve`, with the commands that talk to it."""

    session = None  # what submit and propose name, under conftest's `in_session`

    def __init__(self, user, *gate_options, dir=None, env=None, wrapper=()):
        self.user = user
        self.options = (*gate_options, "--sessions") if self.session else gate_options
        self.in_session = ("--session", self.session) if self.session else ()
        self.dir = Path(dir or user.home / f"state-{len(user.gates)}")
        self.inbox = self.dir / "gate" / "inbox"
        self.env = env
        self.wrapper = wrapper
        self.journal = user.base / f"serve-{user.uid}-{len(user.gates)}.txt"
        self.process = None
        user.gates.append(self)

    def open(self):
        """Starts the engine, or starts it again, and waits until it is ready."""
        with open(self.journal, "w") as journal:
            self.process = self.user.spawn(
                [*self.wrapper, self.user.binary, "serve", "--dir", self.dir, *self.options],
                env=self.env, stdout=journal, stderr=journal)
        wait_for(lambda: "ready" in self.printed() or self.process.poll() is not None, "the gate")
        assert self.process.poll() is None, self.printed()

    def printed(self):
        return self.journal.read_text(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait(DEADLINE)
        self.process = None

    def close(self):
        """Stops the engine, which must still be well."""
        process, self.process = self.process, None
        if process:
            process.send_signal(signal.SIGTERM)
            assert process.wait(DEADLINE) == 0, self.printed()
            assert_no_sanitizer_report(self.printed())

    def _with_dir(self, options):
        return {**options, "env": {"SIGNOFF_DIR": str(self.dir), **options.get("env", {})}}

    def run(self, *words, **options):
        return self.user.run(*words, **self._with_dir(options))

    def start(self, *words, **options):
        return self.user.start(*words, **self._with_dir(options))

    def json(self, command, *words, **options):
        done = self.run(command, "--json", *words, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def submit(self, code, *words, lang="sh", **options):
        """Proposes, waits until it is over and returns the result."""
        return self.json("submit", *self.in_session, "--lang", lang, "-", *words, input=code,
                         **options)

    def propose(self, code, *words, lang="sh", **options):
        """Proposes and returns the id."""
        return self.run("submit", "--no-wait", *self.in_session, "--lang", lang, "-", *words,
                        input=code, check=True, **options).stdout.strip()

    def pipe(self, data):
        """Writes to the named pipe, as `echo` or `cat` would."""
        self.inbox.write_bytes(data.encode() if isinstance(data, str) else data)

    def list(self):
        lines = self.run("list", "--json", check=True).stdout.split("\n")
        return [json.loads(line) for line in lines if line]

    def show(self, id):
        return self.json("show", id)

    def reaches(self, id, *statuses):
        """Waits until the proposal has one of the statuses, and returns it."""
        return wait_for(lambda: (shown := self.show(id))["status"] in statuses and shown,
                        f"{id} to be {' or '.join(statuses)}")

    def records(self, event=None):
        lines = (self.dir / "audit.jsonl").read_bytes().split(b"\n")[:-1]
        return [record for record in map(json.loads, lines) if event in (None, record["event"])]
