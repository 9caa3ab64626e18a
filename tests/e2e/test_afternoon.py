"""An agent's afternoon of commands, through the hook, beside the same commands in one shell."""

import json
import shlex
from pathlib import Path

from harness import DEADLINE
from pipe_support import known
from trees import settle

MOST_QUESTIONS = 15
DATES = {f"GIT_{who}_DATE": "2026-03-01T12:00:00Z" for who in ("AUTHOR", "COMMITTER")}
PROJECT = {
    "README.md": "# tally\n\nCounts words and lines.\n",
    ".gitignore": ".venv/\n__pycache__/\n.pytest_cache/\nnode_modules/\nbuild/\n",
    ".env": "TOKEN=canary\n",
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "tally/words.py": "from collections import Counter\n\n\ndef count(text):\n"
                      "    # TODO: punctuation\n    return Counter(text.split())\n",
    "tests/test_words.py": "from tally.words import count\n\n\ndef test_case():\n"
                           '    assert count("The the") == {"the": 2}\n',
    "package.json": '{"private": true, "workspaces": ["web"]}\n',
    "web/package.json": '{"name": "web", "scripts": {"test": "node --test"}}\n',
    "web/format.js": "// TODO: align\nmodule.exports = (word, count) => `${count} ${word}`;\n",
    "web/format.test.js": 'require("node:test")("pads", () => {\n'
                          '  require("node:assert").equal(require("./format")("a", 7), "   7 a");\n'
                          "});\n",
    "Makefile": "build/lines: native/lines.c\n\tmkdir -p build\n\t$(CC) $(CFLAGS) -o $@ $<\n\n"
                "check: build/lines\n\ttest \"$$(printf 'a\\nb\\n' | build/lines)\" = 2\n",
    "native/lines.c": "#include <stdio.h>\n\nint main(void)\n{\n    int lines = 1;\n"
                      "    for (int c; (c = getchar()) != EOF;)\n        lines += c == '\\n';\n"
                      '    printf("%d\\n", lines);\n}\n',
}


def read_commands():
    """One a line. A line that starts with > continues the one before."""
    commands = []
    for line in Path(__file__).with_name("afternoon.txt").read_text().splitlines():
        if line.startswith(">"):
            commands[-1] += "\n" + line[2:]
        else:
            commands.append(line)
    return commands


def make_project(me, name):
    for path, text in PROJECT.items():
        me.write(f"{name}/project/{path}", text)
    project = me.home / name / "project"
    me.call(["sh", "-c", "git init -qb main && git add -A && git commit -qm Start"], cwd=project,
            env=DATES, check=True)
    return project


def run_directly(me, project, commands):
    script = "".join(f"{{ {command}\n}}; printf '\\0%s\\0' $?\n" for command in commands)
    script = script.replace("/tmp/", f"{me.folder('tmp')}/")
    parts = me.call(["bash", "-c", script], cwd=project, env=DATES).stdout.split("\0")
    return [(int(status), out) for out, status in zip(parts[::2], parts[1::2])]


class Operator:
    """Approves and keeps all, takes every standing approval on offer, and counts the questions."""

    def __init__(self, gate):
        self.gate = gate
        self.questions = []

    def see_through(self, id, command):
        while (shown := settle(self.gate, id))["status"] != "done":
            self.questions.append((shown["status"], command))
            if shown["status"] == "held":
                self.gate.run("keep", id, check=True)
            else:
                offers = [f"--prefix={prefix}" for prefix in shown.get("prefixes", [])]
                self.gate.run("approve", id, *offers, check=True)


def run_through_hook(me, operator, project, command):
    event = {"session_id": "afternoon", "cwd": str(project), "hook_event_name": "PreToolUse",
             "tool_name": "Bash", "tool_input": {"command": command}}
    answer = json.loads(operator.gate.run("hook", "claude", input=json.dumps(event), cwd=project,
                                          check=True).stdout)
    rewritten = answer["hookSpecificOutput"]["updatedInput"]["command"]
    agent = me.spawn(["bash", "-c", rewritten], cwd=project)
    operator.see_through(known(operator.gate, shlex.split(rewritten)[2]), command)
    out, _ = agent.communicate(timeout=DEADLINE)
    return agent.returncode, out


def outcome(me, project):
    """All history, what is staged, and every file that git does not ignore."""
    script = ("git fsck --strict --no-dangling && git log --all --format='%H %D' && "
              "git ls-files -sv && git status --short && "
              "git ls-files -coz --exclude-standard | xargs -0 sha256sum")
    return me.call(["sh", "-c", script], cwd=project, check=True).stdout


def test_an_afternoon_ends_the_same_and_asks_little(me):
    me.write(".gitconfig", "[user]\nname = Operator\nemail = operator@example.test\n")
    direct, gated = make_project(me, "direct"), make_project(me, "gated")
    commands = read_commands()
    expected = run_directly(me, direct, commands)
    assert len(expected) == len(commands) >= 60

    me.run("setup", "--write", cwd=gated, check=True)
    gate = me.serve("--workspace", gated, "--approve", "unflagged",
                    *(f"--env={name}={value}" for name, value in DATES.items()))
    operator = Operator(gate)
    for command, (status, out) in zip(commands, expected):
        assert (command, *run_through_hook(me, operator, gated, command)) == (
            command, status, out.replace(str(direct), str(gated)))

    assert outcome(me, gated) == outcome(me, direct)
    assert not any((gated / name).exists() for name in (".venv", "build", "web/node_modules"))
    print(f"{len(commands)} commands, {len(operator.questions)} questions", *operator.questions,
          sep="\n")
    assert len(operator.questions) <= MOST_QUESTIONS
