"""`--write-scope`: allow rules open the scope, and a hook denies the rest whatever else allows it.

The hook comes in a plugin because Claude takes many of those, but only one `--settings`.
"""

import re
import shlex
import sys
from pathlib import Path

from claude_runner.claude import scope_hook
from claude_runner.claude.authority import (
    EDIT_TOOLS,
    MAKE_WORKTREES,
    READ_ONLY_MODES,
    split_rules,
    tool_of,
)
from claude_runner.claude.command import Command
from claude_runner.claude.settings import Settings
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import replace_json


def fence(command: Command, configured: Settings, scope: list[str], scratch: Path) -> None:
    options = command.options
    others = [it for it in split_rules(options["allowed_tools"]) if tool_of(it) not in EDIT_TOOLS]
    # A rule cannot spell these characters. The wildcard is no wider than the hook lets it be.
    patterns = [re.sub(r"[][()*,\\\n]", "?", path) for path in scope]
    opening = [f"Edit(/{it}{inside})" for it in patterns for inside in ("", "/**")]
    options["allowed_tools"] = others + opening
    options["disallowed_tools"] = [*(options["disallowed_tools"] or ()), *MAKE_WORKTREES]
    command.scope, command.scope_plugin = scope, scratch / "write-scope"
    command.flags.append(["--plugin-dir", str(command.scope_plugin)])
    _require_hook(command, configured)


def _require_hook(command: Command, configured: Settings) -> None:
    """Without the hook, the fence holds only if nothing else allows an edit."""
    causes = [name for name in ("--bare", "--safe-mode") if command.values(name)]
    causes += ["disableAllHooks" for it in configured.layers() if it.get("disableAllHooks")]
    allowed = any(tool_of(rule) in EDIT_TOOLS for rule in configured.rules("allow"))
    if causes and (allowed or command.options["permission_mode"] not in READ_ONLY_MODES):
        wider = "allow rules in settings" if allowed else "this --permission-mode"
        raise Refusal(
            f"--write-scope needs a hook to hold against {wider}, and {causes[0]} turns hooks off"
        )


def write_plugin(directory: Path, scope: list[str]) -> None:
    check = shlex.join([sys.executable, "-IS", "-X", "utf8", scope_hook.__file__, *scope])
    # Only status 2 blocks the tool, and a hook that crashes must block it too.
    hook = {"type": "command", "command": f"{check} || exit 2"}
    hooks = {"PreToolUse": [{"matcher": "|".join(EDIT_TOOLS), "hooks": [hook]}]}
    (directory / ".claude-plugin").mkdir(parents=True)
    replace_json(directory / ".claude-plugin/plugin.json", {"name": "write-scope", "hooks": hooks})
