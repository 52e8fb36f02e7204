"""The command line and environment that Claude is started with."""

import os
from pathlib import Path

from claude_runner.claude import authority, flags, settings, write_scope
from claude_runner.claude.sessions import CONFIG_VARIABLE, config_directory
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
    if options["read_only"]:
        authority.check_read_only(options)


class Command:
    def __init__(
        self,
        options: Json,
        workspace: str,
        config_variable: str | None,
        scope: list[str],
        scratch: Path,
    ) -> None:
        self.workspace = workspace
        self.executable: str = options["claude_bin"]
        self.scope = [] if options["read_only"] else scope
        self.scope_plugin = scratch / "write-scope"
        self.environment = _environment(workspace, config_variable)
        self._flags = flags.split_flags(options["claude_flags"] or [])
        self._options = {**options, "permission_mode": authority.permission_mode(options)}
        if options["read_only"]:
            self._make_read_only(config_directory(config_variable))
        if self.scope:
            self._options["allowed_tools"] = write_scope.scoped_rules(options, self.scope)
            self._flags.append(["--plugin-dir", str(self.scope_plugin)])
        if options["step_mode"] == "on":
            self._options["max_turns"] = 1
        if options["no_tools"]:
            self._options["tools"] = []

    def add_instruction(self, instruction: str) -> None:
        """Add to the system prompt, so that the caller's prompt goes unchanged."""
        theirs = self._take("--append-system-prompt")[-1:]
        for path in self._take("--append-system-prompt-file")[-1:]:
            try:
                theirs.append(Path(self.workspace, path).read_text("utf-8-sig"))
            except (OSError, ValueError) as error:
                raise Refusal(f"--append-system-prompt-file: {error}") from None
        self._flags.append(["--append-system-prompt", "\n\n".join([*theirs, instruction])])

    def probe(self) -> list[str]:
        return [self.executable, *flags.sign_in_flags(self._flags), "auth", "status"]

    def arguments(self, session_id: str, resumed_id: str | None, **overrides: object) -> list[str]:
        words = [self.executable, *_STREAM]
        if resumed_id:
            words += ["--resume", resumed_id] + ["--fork-session"] * (resumed_id != session_id)
        if resumed_id != session_id:
            words += ["--session-id", session_id]
        for name, value in (self._options | overrides).items():
            if OPTIONS[name].forwarded and value not in (None, False, ""):
                words += [flag(name), *_values(name, value)]
        return words + flags.join_flags(self._flags)

    def _make_read_only(self, config_dir: Path) -> None:
        self._options |= authority.read_only_rules(self._options)
        for given in self._flags:
            if flags.name_of(given) == "--agents":
                settings.check_agents(flags.value_of(given), self.workspace)
        given_settings = self._take("--settings")
        for name in ("--restricted", "--strict-mcp-config", "--setting-sources"):
            self._take(name)
        inline, variables = settings.read_only_settings(config_dir, self.workspace, given_settings)
        self._flags += [["--restricted"], ["--strict-mcp-config"], ["--settings", inline]]
        self.environment |= variables

    def _take(self, name: str) -> list[str]:
        taken = [flags.value_of(it) for it in self._flags if flags.name_of(it) == name]
        self._flags = [it for it in self._flags if flags.name_of(it) != name]
        return taken


def _values(name: str, value: object) -> list[str]:
    if isinstance(value, list):
        return value if name == "add_dir" and value else [",".join(value)]
    return [] if value is True else [str(value)]


def _environment(workspace: str, config_variable: str | None) -> dict[str, str]:
    dropped = (*_PARENT_SESSION_VARIABLES, CONFIG_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    if config_variable:
        environment[CONFIG_VARIABLE] = config_variable
    # Left alone, the CLI kills working subagents after ten minutes and reports success.
    return environment | {"PWD": workspace, "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0"}
