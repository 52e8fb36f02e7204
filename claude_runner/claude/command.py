"""The command line and environment that Claude is started with."""

import os
from pathlib import Path

from claude_runner.claude import authority, flags
from claude_runner.claude.sessions import CONFIG_VARIABLE
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.options import OPTIONS, flag

_STREAM = (
    *("-p", "--output-format", "stream-json", "--verbose"),
    *("--include-partial-messages", "--include-hook-events"),
)
# What a Claude Code that launches us says about its own session.
_PARENT_SESSION_VARIABLES = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_EFFORT", "CLAUDE_ENV_FILE", "CLAUDE_PROJECT_DIR"),
    *("CLAUDE_SESSION_ID", "CLAUDE_AGENT_SDK_VERSION", "AI_AGENT"),
    *(
        f"CLAUDE_CODE_{name}"
        for name in (
            *("SESSION_ID", "SESSION_ATTENDED", "CHILD_SESSION", "CHILD_NOTES_DIR", "ENTRYPOINT"),
            *("EXECPATH", "MESSAGING_SOCKET", "MESSAGING_TOKEN", "SSE_PORT"),
            *("PERSONS_COREDUMP_FILTER", "STARTER_READS_FOLDER_SETTINGS"),
        )
    ),
)


def check_options(options: Json) -> None:
    """Refuse options that contradict each other or the contract."""
    flags.refuse_any(flags.split_flags(options["claude_flags"] or []), flags.BREAK_THE_CONTRACT)
    if options["no_tools"] and options["tools"] is not None:
        raise Refusal("--tools and --no-tools contradict each other")
    if options["step_mode"] == "on" and options["no_session_persistence"]:
        raise Refusal("--step-mode on resumes the session, so --no-session-persistence cannot hold")


class Command:
    def __init__(self, options: Json, workspace: str, config_variable: str | None) -> None:
        self.workspace = workspace
        self.executable: str = options["claude_bin"]
        self.environment = _environment(workspace, config_variable)
        self.flags = flags.split_flags(options["claude_flags"] or [])
        self.options = {**options, "permission_mode": authority.permission_mode(options)}
        # The paths that edits are fenced into, and the plugin that does it.
        self.scope: list[str] = []
        self.scope_plugin: Path | None = None
        self.warnings: dict[str, str] = {}
        if options["step_mode"] == "on":
            self.options["max_turns"] = 1
        if options["no_tools"]:
            self.options["tools"] = []

    def values(self, name: str) -> list[str]:
        return [flags.value_of(it) for it in self.flags if flags.name_of(it) == name]

    def take(self, name: str) -> list[str]:
        """Remove a flag, and return its values."""
        taken = self.values(name)
        self.flags = [it for it in self.flags if flags.name_of(it) != name]
        return taken

    def add_instruction(self, instruction: str) -> None:
        """Add to the system prompt, so that the caller's prompt goes unchanged."""
        theirs = self.take("--append-system-prompt")[-1:]
        for path in self.take("--append-system-prompt-file")[-1:]:
            try:
                theirs.append(Path(self.workspace, path).read_text("utf-8-sig"))
            except (OSError, ValueError) as error:
                raise Refusal(f"--append-system-prompt-file: {error}") from None
        self.flags.append(["--append-system-prompt", "\n\n".join([*theirs, instruction])])

    def probe(self) -> list[str]:
        return [self.executable, *flags.sign_in_flags(self.flags), "auth", "status"]

    def arguments(self, session_id: str, resumed_id: str | None, **overrides: object) -> list[str]:
        words = [self.executable, *_STREAM]
        if resumed_id:
            words += ["--resume", resumed_id] + ["--fork-session"] * (resumed_id != session_id)
        if resumed_id != session_id:
            words += ["--session-id", session_id]
        for name, value in (self.options | overrides).items():
            if OPTIONS[name].forwarded:
                words += _words(name, value)
        return words + flags.join_flags(self.flags)


def _words(name: str, value: object) -> list[str]:
    if name == "tools" and value == []:
        return [flag(name), ""]
    if not value:
        return []
    if isinstance(value, list):
        return [flag(name), *(value if name == "add_dir" else [",".join(value)])]
    return [flag(name)] if value is True else [flag(name), str(value)]


def _environment(workspace: str, config_variable: str | None) -> dict[str, str]:
    dropped = (*_PARENT_SESSION_VARIABLES, CONFIG_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    if config_variable:
        environment[CONFIG_VARIABLE] = config_variable
    # Left alone, the CLI kills working subagents after ten minutes and reports success.
    return environment | {"PWD": workspace, "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0"}
