"""A plain MCP client for the tests."""

import json
import queue
import subprocess
import threading

from harness import DEADLINE, assert_no_sanitizer_report

META = "io.modelcontextprotocol/"
STATELESS = {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}


class Mcp:
    """`starter` is a gate or a user. Notifications gather in `heard`."""

    def __init__(self, starter, *words, **options):
        self.process = starter.start("mcp", *words, stdin=subprocess.PIPE, **options)
        self.lines = queue.Queue()
        self.heard = []
        self.count = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stdout:
            self.lines.put(line)
        self.lines.put(None)

    def write(self, text):
        self.process.stdin.write(text)
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}) + "\n")

    def send(self, method, **params):
        self.count += 1
        self.write(json.dumps(
            {"jsonrpc": "2.0", "id": self.count, "method": method, "params": params}) + "\n")
        return self.count

    def receive(self):
        while "method" in (message := json.loads(self.lines.get(timeout=DEADLINE))):
            self.heard.append(message)
        return message

    def ask(self, method, **params):
        id = self.send(method, **params)
        answer = self.receive()
        assert answer["id"] == id and answer["jsonrpc"] == "2.0"
        return answer

    def begin(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def report(self):
        """The next tool result, which must say the same both ways; isError is added to it."""
        result = self.receive()["result"]
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        assert len(result["content"][0]["text"].encode()) < 60_000
        return {**result["structuredContent"], "isError": result["isError"]}

    def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.report()

    def run(self, code, language="sh", **arguments):
        return self.call("run_script", code=code, language=language, **arguments)

    def end(self):
        """Ends the input, and returns whatever more was sent."""
        self.process.stdin.close()
        assert self.process.wait(DEADLINE) == 0
        assert_no_sanitizer_report(self.process.stderr.read())
        return [json.loads(line) for line in iter(lambda: self.lines.get(timeout=DEADLINE), None)]
