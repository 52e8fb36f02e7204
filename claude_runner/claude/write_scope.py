"""`--write-scope`: allow rules open the scope, and a hook denies the rest whatever else allows it.

The hook comes in a plugin because Claude takes many of those, but only one `--settings`.
"""

import re
import shlex
import sys
from pathlib import Path

from claude_runner.claude import scope_hook
from claude_runner.claude.authority import EDIT_TOOLS, split_rules, tool_of
from claude_runner.runs.files import Json, replace_json


def scoped_rules(options: Json, scope: list[str]) -> list[str]:
    others = [it for it in split_rules(options["allowed_tools"]) if tool_of(it) not in EDIT_TOOLS]
    # A rule cannot spell these characters. The wildcard is no wider than the hook lets it be.
    patterns = [re.sub(r"[][()*,\\\n]", "?", path) for path in scope]
    return [*others, *(f"Edit(/{it}{inside})" for it in patterns for inside in ("", "/**"))]


def write_plugin(directory: Path, scope: list[str]) -> None:
    check = shlex.join([sys.executable, "-IS", "-X", "utf8", scope_hook.__file__, *scope])
    # Only status 2 blocks the tool, and a hook that crashes must block it too.
    hook = {"type": "command", "command": f"{check} || exit 2"}
    hooks = {"PreToolUse": [{"matcher": "|".join(EDIT_TOOLS), "hooks": [hook]}]}
    (directory / ".claude-plugin").mkdir(parents=True)
    replace_json(directory / ".claude-plugin/plugin.json", {"name": "write-scope", "hooks": hooks})
