"""What `--read-only` refuses, and what it does to Claude's command."""

import json

from claude_runner.claude import flags, settings
from claude_runner.claude.authority import (
    LOOKING_TOOLS,
    MAKE_WORKTREES,
    READ_ONLY_MODES,
    READ_ONLY_TOOLS,
    split_rules,
    tool_of,
)
from claude_runner.claude.command import Command
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, some_of

# A built-in skill can bring allow rules of its own, and these are the ways out through them.
_ESCAPES = ("Bash(git *--output*)", "Bash(rg *--pre *)", "Bash(rg *--pre=*)")
_UNDOES = "it would undo --read-only; use --no-read-only"
_UNDOING_FLAGS = {
    **dict.fromkeys(
        (
            *("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"),
            *("--permission-prompt-tool", "--mcp-config", "--plugin-dir", "--plugin-url"),
            *("--chrome", "--ide", "--file", "--init", "--init-only", "--maintenance"),
            *("--managed-settings", "--debug-file"),
        ),
        _UNDOES,
    ),
    "--tools": "use --tools, before the --",
    **dict.fromkeys(("--allowed-tools", "--allowedTools"), "use --allowed-tools, before the --"),
}
_GRANTS_IN = {"--settings": settings.grants_in_settings, "--agents": settings.grants_in_agents}


def refuse_grants(given: Json, workspace: str) -> None:
    """What a caller asks for is refused. What a run merely inherits is dropped, by `confine`."""
    if (mode := given.get("permission_mode")) not in READ_ONLY_MODES:
        raise Refusal(f"--permission-mode {mode} lets Claude write, so {_UNDOES}")
    for tool in split_rules(given.get("tools")):
        if tool not in (*READ_ONLY_TOOLS, "default"):
            raise Refusal(f"--tools: {tool} is not a read-only tool, so {_UNDOES}")
    passed = flags.split_flags(given.get("claude_flags", []))
    flags.refuse_any(passed, _UNDOING_FLAGS)
    for flag in passed:
        if grants_in := _GRANTS_IN.get(name := flags.name_of(flag)):
            for key in grants_in(settings.read_object(flags.value_of(flag), name, workspace)):
                raise Refusal(f"{name} has {key}, so {_UNDOES}")


def confine(command: Command, configured: settings.Settings) -> None:
    command.options |= _tool_options(command.options)
    for source in command.take("--agents")[-1:]:
        agents = settings.read_object(source, "--agents", command.workspace)
        harmless = settings.without_agent_grants(agents)
        command.flags.append(["--agents", source if harmless == agents else json.dumps(harmless)])
    for name in ("--restricted", "--strict-mcp-config", "--settings", "--setting-sources"):
        command.take(name)
    for name in _UNDOING_FLAGS:
        command.take(name)
    inline, variables = configured.for_read_only()
    command.flags += [["--restricted"], ["--strict-mcp-config"], ["--settings", inline]]
    command.environment |= variables
    _check_endpoint(command, configured)


def _tool_options(options: Json) -> Json:
    asked = split_rules(options["allowed_tools"])
    allowed = [it for it in asked if tool_of(it) in READ_ONLY_TOOLS and tool_of(it) != "Bash"]
    tools = split_rules(options["tools"])
    if options["tools"] is None or "default" in tools:
        tools = list(dict.fromkeys([*LOOKING_TOOLS, "Bash", *map(tool_of, allowed)]))
    return {
        "tools": [tool for tool in tools if tool in READ_ONLY_TOOLS],
        "allowed_tools": allowed,
        "disallowed_tools": [*(options["disallowed_tools"] or ()), *_ESCAPES, *MAKE_WORKTREES],
    }


def _check_endpoint(command: Command, configured: settings.Settings) -> None:
    """A repository does not choose where a review goes, but the user's own choice must not slip."""
    if names := settings.other_endpoints(configured.personal, command.environment):
        raise Refusal(
            f"the workspace's settings.local.json sets {some_of(names)}, which a read-only run "
            "does not load; set the same in the environment, so that requests go where you expect"
        )
    if names := settings.other_endpoints(configured.shared, command.environment):
        message = f"The repository's settings set {some_of(names)}, which this run did not use."
        command.warnings["project_settings_ignored"] = message
