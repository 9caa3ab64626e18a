"""Runs code blocks in a work folder by calling `signoff`. It knows nothing of AutoGen."""

import asyncio
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BROKEN = 125
UNNAMED = "tmp_code_"


@dataclass
class Outcome:
    exit_code: int = 0
    output: str = ""
    saved: list[Path] = field(default_factory=list)


def declared_name(code: str, folder: Path) -> str | None:
    """The name in a first line `# filename: NAME`. ValueError if it leads out of the folder."""
    first_line = code.partition("\n")[0]
    if not first_line.startswith("# filename:"):
        return None
    return str((folder / first_line.partition(":")[2].strip()).resolve().relative_to(folder))


def remove_deleted(result: dict[str, Any], folder: Path, outcome: Outcome) -> None:
    """Carries out the deletions that the operator kept, but of no file changed meanwhile."""
    for change in result["changes"]:
        path = folder / change.get("from", change["path"])
        if (change["kind"] not in ("deleted", "renamed") or change.get("skipped")
                or path.resolve() != path or not path.is_file()):
            continue
        if (path.stat().st_ctime_ns // 1_000_000 < result.get("sent_at", 0)
                and change["before"].get("sha256") in (None, digest_of(path.read_bytes()))):
            path.unlink()
        else:
            outcome.output += (f"{path.relative_to(folder)} changed after the proposal was sent, "
                               "so it was not deleted.\n")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass
class Runner:
    """Without a workspace, the folder's files travel to the sandbox and kept ones come back."""

    program: str = "signoff"
    gate_dir: str | None = None
    timeout: float = 60
    own_files: dict[Path, bytes] = field(default_factory=dict)

    async def run(self, blocks: Iterable[tuple[str, str]], folder: Path) -> Outcome:
        """Proposes each (code, language) in turn, and stops at the first that fails."""
        total = Outcome()
        for code, language in blocks:
            outcome = await self._run_block(code, language.lower(), folder.resolve())
            total = Outcome(outcome.exit_code, total.output + outcome.output,
                            total.saved + outcome.saved)
            if total.exit_code != 0:
                break
        return total

    async def _call(self, folder: Path, *words: str, stdin: str = "") -> tuple[int, str]:
        gate = [f"--dir={self.gate_dir}"] if self.gate_dir else []
        process = await asyncio.create_subprocess_exec(
            self.program, *words, *gate, cwd=folder, stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT)
        try:
            output, _ = await process.communicate(stdin.encode(errors="replace"))
        finally:
            # The gate withdraws the proposal of a `submit` that ends early.
            if process.returncode is None:
                process.kill()
            status = await process.wait()
        return status, output.decode(errors="replace")

    async def _run_block(self, code: str, language: str, folder: Path) -> Outcome:
        try:
            name = declared_name(code, folder)
        except ValueError:
            return Outcome(1, "Filename is not in the workspace")
        status, info = await self._call(folder, "info", "--json")
        if status != 0:
            return Outcome(BROKEN, f"Nothing ran. {info}")
        workspace = json.loads(info)["workspace"]
        if workspace and not folder.is_relative_to(workspace):
            return Outcome(BROKEN, f"Nothing ran: {folder} is outside the workspace {workspace}.")
        result = await self._propose(code, language, name, folder, send_files=not workspace)
        if result["status"] == "error":
            return Outcome(BROKEN, f"signoff could not run the script: {result['message']}")
        outcome = Outcome(*await self._call(folder, "wait", result["id"], f"--out={folder}"))
        if result.get("stop_reason") == "timeout":
            outcome.output += "Timeout\n"
        if result["status"] == "done" and not workspace:
            if result["changes_status"] == "kept" and not result.get("not_kept"):
                remove_deleted(result, folder, outcome)
            digest = digest_of(code.encode(errors="replace"))
            if not result["edit"]:
                self._save(code, folder / (name or f"{UNNAMED}{digest}.{language}"), outcome)
        return outcome

    async def _propose(self, code: str, language: str, name: str | None, folder: Path,
                       send_files: bool) -> Any:
        words = ["submit", "-", "--json", "--agent=autogen", f"--timeout={self.timeout}",
                 f"--lang={language}", f"--name={Path(name).name if name else ''}"]
        if send_files:
            words += [f"--input={path}" for path in sorted(folder.iterdir())
                      if not path.name.startswith(UNNAMED) and not path.is_symlink()]
        _, printed = await self._call(folder, *words, stdin=code)
        results = [line for line in printed.split("\n") if line.startswith("{")]
        return json.loads(results[-1]) if results else {"status": "error", "message": printed}

    def _save(self, code: str, path: Path, outcome: Outcome) -> None:
        """Only code that ran is saved, for later blocks to import, and over no one else's work."""
        content = code.encode(errors="replace")
        ours = (content, self.own_files.get(path))
        if path.resolve() != path or (path.exists()
                                      and not (path.is_file() and path.read_bytes() in ours)):
            outcome.output += f"The script was not saved as {path.name}: that name is taken.\n"
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self.own_files[path] = content
        outcome.saved.append(path)
