"""How each real agent is started for one turn, with its own sandbox on where it has one."""

import json
import os
from pathlib import Path

import models

MODULES = Path(os.environ["SIGNOFF_AGENT_PACKAGES"]) / "node_modules"


class Claude:
    name = "claude"
    model = models.Anthropic
    tool_prefix = "mcp__signoff__"
    hook_file = ".claude/settings.local.json"
    may_edit = ["--permission-mode", "acceptEdits"]

    def write(self, path):
        return "Write", {"file_path": str(path), "content": "edited\n"}

    def shell(self, command, folder=None):
        return "Bash", {"command": f"cd '{folder}' && {command}" if folder else command}

    def start(self, user, project, url, *options):
        trust = {"projects": {str(project): {"hasTrustDialogAccepted": True}}}
        user.write(".claude.json", json.dumps(trust))
        user.write(".claude/settings.json", json.dumps({"sandbox": {"enabled": True}}))
        program = next(MODULES.glob("@anthropic-ai/claude-code-linux-*/claude"))
        return user.spawn([program, "-p", "Go.", *options], cwd=project, env={
            "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})


class Codex:
    name = "codex"
    model = models.OpenAI
    tool_prefix = "mcp__signoff."
    hook_file = ".codex/hooks.json"
    may_edit = ["--model", "gpt-5.5"]  # one that is given apply_patch

    def write(self, path):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+edited\n*** End Patch\n"

    def shell(self, command, folder=None):
        return "exec_command", {"cmd": command, **({"workdir": str(folder)} if folder else {})}

    def start(self, user, project, url, *options):
        user.write(".codex/config.toml", f"""
            model = "scripted"
            model_provider = "scripted"
            [model_providers.scripted]
            name = "scripted"
            base_url = "{url}"
            [projects."{project}"]
            trust_level = "trusted"
            """)
        return user.spawn([MODULES / ".bin/codex", "exec", "--skip-git-repo-check",
                           "--dangerously-bypass-hook-trust", *options, "Go."], cwd=project)


class Gemini:
    name = "gemini"
    model = models.Google
    tool_prefix = "mcp_signoff_"
    hook_file = ".gemini/settings.json"
    may_edit = ["--approval-mode", "auto_edit"]

    def write(self, path):
        return "write_file", {"file_path": str(path), "content": "edited\n"}

    def shell(self, command, folder=None):
        return "run_shell_command", {"command": command,
                                     **({"dir_path": str(folder)} if folder else {})}

    def start(self, user, project, url, *options):
        user.write(".gemini/settings.json",
                   json.dumps({"security": {"auth": {"selectedType": "gemini-api-key"}}}))
        user.write(".gemini/trustedFolders.json", json.dumps({str(project): "TRUST_FOLDER"}))
        return user.spawn([MODULES / ".bin/gemini", "-m", "gemini-2.5-pro", "-p", "Go.",
                           *options], cwd=project,
                          env={"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none"})
