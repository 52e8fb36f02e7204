"""Settings for a read-only run.

`--restricted` ignores every settings file, the user's sign-in and deny rules along with their
hooks and allow rules. This hands the first two back, and keeps credentials off the command line.
"""

import json
import os
from pathlib import Path

from claude_runner.claude.jsonl import mapping
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json

# Shell commands that print or refresh a credential, and may well contain one.
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_PREFERENCES = (
    *("model", "effortLevel", "alwaysThinkingEnabled", "modelOverrides", "availableModels"),
    *("fallbackModel", "forceLoginMethod", "forceLoginOrgUUID", "language", "cleanupPeriodDays"),
)
_GUARDS = {"disableAllHooks": True, "disableAutoMode": "disable", "useAutoModeDuringPlan": False}
_AGENT_GRANTS = ("hooks", "mcpServers", "permissionMode", "isolation", "memory")


def read_object(source: str, label: str, workspace: str) -> Json:
    """A flag's JSON, given inline or as a path from the workspace."""
    try:
        inline = source.lstrip().startswith("{")
        return mapping(json.loads(source if inline else Path(workspace, source).read_bytes()))
    except (OSError, ValueError) as error:
        raise Refusal(f"{label}: {error}") from None


def check_agents(source: str, workspace: str) -> None:
    for name, agent in read_object(source, "--agents", workspace).items():
        for key in mapping(agent).keys() & _AGENT_GRANTS:
            raise Refusal(f"--agents: {key} in {name} would undo --read-only; use --no-read-only")


def read_only_settings(
    config_dir: Path, workspace: str, given: list[str]
) -> tuple[str, dict[str, str]]:
    """The value for `--settings`, and variables for Claude's environment."""
    user = _stored(config_dir / "settings.json")
    # Deny rules that start with one slash are relative to the file that holds them.
    denied = _deny_rules(user, config_dir)
    for name in ("settings.json", "settings.local.json"):
        denied += _deny_rules(_stored(Path(workspace, ".claude", name)), Path(workspace))
    for source in given:
        extra = read_object(source, "--settings", workspace)
        unknown = extra.keys() - {*_HELPERS, *_PREFERENCES, *_GUARDS, "env", "permissions"}
        for key in sorted(unknown | mapping(extra.get("permissions")).keys() - {"deny"}):
            raise Refusal(f"--settings: {key} could undo --read-only; use --no-read-only")
        denied += _deny_rules(extra, Path(workspace))
        user = {**user, **extra, "env": mapping(user.get("env")) | mapping(extra.get("env"))}

    settings = {name: user[name] for name in _PREFERENCES if name in user}
    variables = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in mapping(user.get("env")).items()
    }
    for name in _HELPERS:
        if isinstance(user.get(name), str):
            variables[f"CLAUDE_RUNS_{name.upper()}"] = user[name]
            settings[name] = f'eval "$CLAUDE_RUNS_{name.upper()}"'
    if denied:
        settings["permissions"] = {"deny": denied}
    return json.dumps(settings | _GUARDS), variables


def _stored(path: Path) -> Json:
    """Claude ignores a settings file that it cannot read, and so do we."""
    try:
        return mapping(json.loads(path.read_bytes())) if os.path.isfile(path) else {}
    except (OSError, ValueError):
        return {}


def _deny_rules(settings: Json, anchor: Path) -> list[str]:
    rules = mapping(settings.get("permissions")).get("deny")
    return [
        f"Read(/{anchor}{rule[5:]}" if rule.startswith("Read(/") and rule[6:7] != "/" else rule
        for rule in (rules if isinstance(rules, list) else ())
        if isinstance(rule, str)
    ]
