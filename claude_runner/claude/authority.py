"""What a run may do: which options grant writing, and what `--read-only` takes away."""

import re
from collections.abc import Iterable

from claude_runner.claude import flags
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json

EDIT_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_LOOKING_TOOLS = ("Read", "Glob", "Grep")
_HARMLESS_TOOLS = (*_LOOKING_TOOLS, "LS", "WebFetch", "WebSearch", "TodoWrite", "ToolSearch")
# These can do no more than the run's own rules let them.
_READ_ONLY_TOOLS = (*_HARMLESS_TOOLS, "Bash", "Agent", "Task", "TaskOutput", "TaskStop", "Skill")
_READ_ONLY_MODES = (None, "dontAsk", "plan", "manual", "default")
# A built-in skill can bring allow rules of its own, and these are the ways out through them.
_ESCAPES = ("Bash(git *--output*)", "Bash(rg *--pre *)", "Bash(rg *--pre=*)")

_UNDOES = "it would undo --read-only; use --no-read-only"
_UNDO_READ_ONLY = {
    **dict.fromkeys(
        (
            *("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"),
            *("--permission-prompt-tool", "--mcp-config", "--plugin-dir", "--plugin-url"),
            *("--chrome", "--ide", "--file", "--init", "--init-only", "--maintenance"),
            "--managed-settings",
        ),
        _UNDOES,
    ),
    "--tools": "use --tools, before the --",
    **dict.fromkeys(("--allowed-tools", "--allowedTools"), "use --allowed-tools, before the --"),
}


def split_rules(values: Iterable[str] | None) -> list[str]:
    """`Read,Bash(git log:*) Edit` is three rules."""
    return [it for value in values or () for it in re.findall(r"(?:\([^)]*\)+|[^\s,])+", value)]


def tool_of(rule: str) -> str:
    return rule.partition("(")[0]


def permission_mode(options: Json) -> str:
    fenced = options.get("read_only") or options.get("write_scope")
    return options.get("permission_mode") or ("dontAsk" if fenced else "auto")


def may_write(options: Json) -> bool:
    if options.get("read_only"):
        return False
    tools = [] if options.get("no_tools") else options.get("tools")
    return tools is None or not set(split_rules(tools)) <= set(_HARMLESS_TOOLS)


def least_authority(given: Json) -> Json:
    """Options for a caller who gets read-only unless `given` itself grants more."""
    if "read_only" in given or given.get("write_scope"):
        return given
    if given.get("permission_mode") not in _READ_ONLY_MODES:
        return {**given, "read_only": False}
    passed = map(flags.name_of, flags.split_flags(given.get("claude_flags", [])))
    if (
        any(tool_of(it) not in _HARMLESS_TOOLS for it in split_rules(given.get("allowed_tools")))
        or any(tool in EDIT_TOOLS for tool in split_rules(given.get("tools")))
        or "--mcp-config" in passed
    ):
        # What allow rules name, and no more.
        return {"permission_mode": "dontAsk", **given, "read_only": False}
    return {**given, "read_only": True}


def without_grants(inherited: Json) -> Json:
    """An earlier run's options, less those that a read-only continuation would refuse."""
    kept = dict(inherited)
    if kept.get("permission_mode") not in _READ_ONLY_MODES:
        del kept["permission_mode"]
    if "default" not in (tools := split_rules(kept.pop("tools", ["default"]))):
        kept["tools"] = [tool for tool in tools if tool in _READ_ONLY_TOOLS]
    passed = flags.split_flags(kept.get("claude_flags", []))
    harmless = [flag for flag in passed if flags.name_of(flag) not in _UNDO_READ_ONLY]
    return {**kept, "claude_flags": flags.join_flags(harmless)}


def check_read_only(options: Json) -> None:
    if (mode := options["permission_mode"]) not in _READ_ONLY_MODES:
        raise Refusal(f"--permission-mode {mode} lets Claude write, so {_UNDOES}")
    for tool in split_rules(options["tools"]):
        if tool not in (*_READ_ONLY_TOOLS, "default"):
            raise Refusal(f"--tools: {tool} is not a read-only tool, so {_UNDOES}")
    flags.refuse_any(flags.split_flags(options["claude_flags"] or []), _UNDO_READ_ONLY)


def read_only_rules(options: Json) -> Json:
    """The tool options that a read-only run really gets."""
    asked = split_rules(options["allowed_tools"])
    allowed = [it for it in asked if tool_of(it) in _READ_ONLY_TOOLS and tool_of(it) != "Bash"]
    tools = split_rules(options["tools"])
    if options["tools"] is None or "default" in tools:
        tools = list(dict.fromkeys([*_LOOKING_TOOLS, "Bash", *map(tool_of, allowed)]))
    return {
        "tools": tools,
        "allowed_tools": allowed or None,
        "disallowed_tools": [*(options["disallowed_tools"] or ()), *_ESCAPES],
    }
