"""The executor, with the constructor and properties of DockerCommandLineCodeExecutor."""

import asyncio
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import CodeBlock, CodeExecutor, CodeResult
from autogen_core.code_executor._func_with_reqs import build_python_functions_file
from pydantic import BaseModel

from .runner import BROKEN, Runner

# A proposer cannot widen the sandbox. Each of these has a counterpart on the operator's side.
OPERATORS_OWN = {
    "extra_volumes": "start the gate with --expose PATH",
    "extra_hosts": "the operator grants hosts",
    "device_requests": "the sandbox has no devices",
    "init_command": "every block gets a fresh sandbox",
}


@dataclass
class SignoffCodeResult(CodeResult):
    code_file: str | None


class SignoffCodeExecutorConfig(BaseModel):
    timeout: int = 60
    work_dir: str | None = None
    functions_module: str = "functions"
    delete_tmp_files: bool = False
    gate_dir: str | None = None
    program: str = "signoff"


class SignoffCodeExecutor(CodeExecutor, Component[SignoffCodeExecutorConfig]):
    """Proposes each block to a running gate. `timeout` bounds the run, not the review.

    `gate_dir` is the gate's --dir. The arguments that only manage a container have no effect.
    """

    component_config_schema = SignoffCodeExecutorConfig
    component_provider_override = "signoff_autogen.SignoffCodeExecutor"

    def __init__(self, image: str | None = None, container_name: str | None = None, *,
                 timeout: int = 60, work_dir: Path | str | None = None,
                 bind_dir: Path | str | None = None, auto_remove: bool = True,
                 stop_container: bool = True, functions: Sequence[Any] = (),
                 functions_module: str = "functions", delete_tmp_files: bool = False,
                 gate_dir: Path | str | None = None, program: str = "signoff",
                 **container: Any) -> None:
        if timeout < 1:
            raise ValueError("Timeout must be greater than or equal to 1.")
        if not functions_module.isidentifier():
            raise ValueError("Module name must be a valid Python identifier")
        for key, value in container.items():
            if key not in OPERATORS_OWN:
                raise TypeError(f"unexpected keyword argument {key!r}")
            if value:
                raise ValueError(f"signoff takes no {key}: {OPERATORS_OWN[key]}")
        if image:
            warnings.warn(f"{image} is not used: the gate's --rootfs picks one", stacklevel=2)
        if work_dir and Path(work_dir).resolve() == Path.cwd().resolve():
            warnings.warn("Using the current directory as work_dir is deprecated.",
                          DeprecationWarning, stacklevel=2)
        self._config = SignoffCodeExecutorConfig(
            timeout=timeout, work_dir=str(Path(work_dir).absolute()) if work_dir else None,
            functions_module=functions_module, delete_tmp_files=delete_tmp_files,
            gate_dir=str(Path(gate_dir).absolute()) if gate_dir else None, program=program)
        self._runner = Runner(program, self._config.gate_dir, timeout)
        self._functions = list(functions)
        self._temporary: tempfile.TemporaryDirectory[str] | None = None

    @property
    def timeout(self) -> int:
        return int(self._config.timeout)

    @property
    def work_dir(self) -> Path:
        folder = self._temporary.name if self._temporary else self._config.work_dir
        if not folder:
            raise RuntimeError("Working directory not properly initialized")
        return Path(folder)

    @property
    def bind_dir(self) -> Path:
        return self.work_dir

    async def start(self) -> None:
        if not self._config.work_dir and not self._temporary:
            self._temporary = tempfile.TemporaryDirectory()
        self.work_dir.mkdir(parents=True, exist_ok=True)
        module = self.work_dir / f"{self._config.functions_module}.py"
        if self._functions:
            module.unlink(missing_ok=True)  # a script may have left a link there
            module.write_text(build_python_functions_file(self._functions), encoding="utf-8")

    async def stop(self) -> None:
        if self._temporary:
            self._temporary.cleanup()
            self._temporary = None

    async def restart(self) -> None:
        """Does nothing, since every block gets a fresh sandbox."""

    async def execute_code_blocks(self, code_blocks: list[CodeBlock],
                                  cancellation_token: CancellationToken) -> SignoffCodeResult:
        if not code_blocks:
            raise ValueError("No code blocks to execute.")
        await self.start()
        blocks = [(block.code, block.language) for block in code_blocks]
        work = asyncio.ensure_future(self._runner.run(blocks, self.work_dir))
        cancellation_token.link_future(work)
        try:
            outcome = await work
        except asyncio.CancelledError:
            if not cancellation_token.is_cancelled():
                raise
            return SignoffCodeResult(BROKEN, "Cancelled. Code execution was cancelled.", None)
        for path in outcome.saved if self._config.delete_tmp_files else []:
            path.unlink(missing_ok=True)
        code_file = str(outcome.saved[0]) if outcome.saved else None
        return SignoffCodeResult(outcome.exit_code, outcome.output, code_file)

    def _to_config(self) -> SignoffCodeExecutorConfig:
        return self._config

    @classmethod
    def _from_config(cls, config: SignoffCodeExecutorConfig) -> "SignoffCodeExecutor":
        return cls(**config.model_dump())
