"""Claude's settings files, and what a read-only run keeps of them.

`--restricted` ignores every settings file: the user's sign-in and deny rules along with their
hooks and allow rules. We hand the first two back, and keep credentials off the command line.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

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
_NARROWING_RULES = ("deny", "ask")
_AGENT_GRANTS = ("hooks", "mcpServers", "permissionMode", "isolation", "memory")
_ENDPOINT = r"ANTHROPIC_\w*BASE_URL|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)"


class Settings(NamedTuple):
    user: Json
    # The projects' settings.json, and their settings.local.json.
    shared: list[Json]
    personal: list[Json]
    # From --settings.
    given: list[Json]
    config_dir: Path
    projects: list[Path]

    @classmethod
    def read(cls, config_dir: Path, projects: list[Path], given: list[str]) -> Self:
        """The first of `projects` is the workspace."""
        shared, personal = (
            [_stored(project / ".claude" / name) for project in projects]
            for name in ("settings.json", "settings.local.json")
        )
        extra = [read_object(source, "--settings", str(projects[0])) for source in given]
        return cls(
            _stored(config_dir / "settings.json"), shared, personal, extra, config_dir, projects
        )

    def layers(self) -> list[Json]:
        return [self.user, *self.shared, *self.personal, *self.given]

    def rules(self, kind: str) -> list[str]:
        return [rule for layer in self.layers() for rule in _rules(layer, kind)]

    def for_read_only(self) -> tuple[str, dict[str, str]]:
        """The value for `--settings`, and variables for Claude's environment."""
        trusted: Json = {}
        variables: dict[str, str] = {}
        for layer in (self.user, *self.given):
            trusted |= layer
            variables |= _variables(layer)
        kept = {name: trusted[name] for name in _PREFERENCES if name in trusted}
        for name in _HELPERS:
            if isinstance(trusted.get(name), str):
                variables[f"CLAUDE_RUNS_{name.upper()}"] = trusted[name]
                kept[name] = f'eval "$CLAUDE_RUNS_{name.upper()}"'
        if rules := {kind: found for kind in _NARROWING_RULES if (found := self._anchored(kind))}:
            kept["permissions"] = rules
        return json.dumps(kept | _GUARDS), variables

    def _anchored(self, kind: str) -> list[str]:
        """A path with one leading slash is relative to where its settings file belongs."""
        found = []
        for layer in self.layers():
            anchors = [self.config_dir] if layer is self.user else self.projects
            for rule in _rules(layer, kind):
                is_relative = re.match(r"Read\(/(?!/)", rule)
                found += [f"Read(/{it}{rule[5:]}" for it in anchors] if is_relative else [rule]
        return list(dict.fromkeys(found))


def other_endpoints(layers: list[Json], environment: Mapping[str, str]) -> list[str]:
    """The variables by which these settings would send requests elsewhere than `environment`."""
    variables = {name: value for layer in layers for name, value in _variables(layer).items()}
    endpoints = (name for name in variables if re.fullmatch(_ENDPOINT, name))
    return [name for name in endpoints if variables[name] != environment.get(name, "")]


def read_object(source: str, label: str, workspace: str) -> Json:
    """A flag's JSON, given inline or as a path from the workspace."""
    try:
        inline = source.lstrip().startswith("{")
        return mapping(json.loads(source if inline else Path(workspace, source).read_bytes()))
    except (OSError, ValueError) as error:
        raise Refusal(f"{label}: {error}") from None


def grants_in_settings(settings: Json) -> list[str]:
    unknown = settings.keys() - {
        *_HELPERS,
        *_PREFERENCES,
        *_GUARDS,
        "env",
        "permissions",
        "$schema",
    }
    return sorted(unknown | mapping(settings.get("permissions")).keys() - set(_NARROWING_RULES))


def grants_in_agents(agents: Json) -> list[str]:
    return [key for agent in agents.values() for key in mapping(agent) if key in _AGENT_GRANTS]


def without_agent_grants(agents: Json) -> Json:
    return {
        name: {key: value for key, value in mapping(agent).items() if key not in _AGENT_GRANTS}
        for name, agent in agents.items()
    }


def _stored(path: Path) -> Json:
    """Claude ignores a settings file that it cannot read, and so do we."""
    try:
        return mapping(json.loads(path.read_bytes())) if os.path.isfile(path) else {}
    except (OSError, ValueError):
        return {}


def _variables(settings: Json) -> dict[str, str]:
    variables = mapping(settings.get("env"))
    return {name: it if isinstance(it, str) else json.dumps(it) for name, it in variables.items()}


def _rules(settings: Json, kind: str) -> list[str]:
    rules = mapping(settings.get("permissions")).get(kind)
    return [rule for rule in rules if isinstance(rule, str)] if isinstance(rules, list) else []
