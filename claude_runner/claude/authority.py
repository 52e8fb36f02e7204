"""What a run may do: which options grant writing."""

import re
from collections.abc import Iterable

from claude_runner.claude import flags
from claude_runner.runs.files import Json

EDIT_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
LOOKING_TOOLS = ("Read", "Glob", "Grep")
_HARMLESS_TOOLS = (*LOOKING_TOOLS, "LS", "WebFetch", "WebSearch", "TodoWrite", "ToolSearch")
# These can do no more than the run's own rules let them.
READ_ONLY_TOOLS = (*_HARMLESS_TOOLS, "Bash", "Agent", "Task", "TaskOutput", "TaskStop", "Skill")
READ_ONLY_MODES = (None, "dontAsk", "plan", "manual", "default")
# These add a branch and a worktree to the user's repository, and ask for no approval.
MAKE_WORKTREES = ("EnterWorktree", "Agent(isolation:worktree)")


def split_rules(values: Iterable[str] | None) -> list[str]:
    """`Read,Bash(git log:*) Edit` is three rules."""
    return [it for value in values or () for it in re.findall(r"(?:\([^)]*\)+|[^\s,])+", value)]


def tool_of(rule: str) -> str:
    return rule.partition("(")[0]


def permission_mode(options: Json) -> str:
    mode = options.get("permission_mode")
    if options.get("read_only"):
        # One that writes can only have been inherited.
        return mode if mode and mode in READ_ONLY_MODES else "dontAsk"
    return mode or ("dontAsk" if options.get("write_scope") else "auto")


def may_write(options: Json) -> bool:
    if options.get("read_only"):
        return False
    tools = [] if options.get("no_tools") else options.get("tools")
    return tools is None or not set(split_rules(tools)) <= set(_HARMLESS_TOOLS)


def least_authority(given: Json) -> Json:
    """Options for a caller who gets read-only unless `given` itself grants more."""
    if "read_only" in given or given.get("write_scope"):
        return given
    if given.get("permission_mode") not in READ_ONLY_MODES:
        return {**given, "read_only": False}
    passed = map(flags.name_of, flags.split_flags(given.get("claude_flags", [])))
    if given.get("permission_mode") != "plan" and (
        any(tool_of(it) not in _HARMLESS_TOOLS for it in split_rules(given.get("allowed_tools")))
        or any(tool in EDIT_TOOLS for tool in split_rules(given.get("tools")))
        or "--mcp-config" in passed
    ):
        # What allow rules name, and no more.
        return {"permission_mode": "dontAsk", **given, "read_only": False}
    return {**given, "read_only": True}
