"""An AutoGen code executor that sends each block through a signoff gate."""

from .executor import SignoffCodeExecutor, SignoffCodeExecutorConfig, SignoffCodeResult

__all__ = ["SignoffCodeExecutor", "SignoffCodeExecutorConfig", "SignoffCodeResult"]
