"""Installing SKILL.md and its references where an agent looks for skills."""

import hashlib
import json
import os
import re
import shlex
import time
from contextlib import suppress
from pathlib import Path

from claude_runner.claude.sessions import CONFIG_VARIABLE, config_directory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import replace_file, replace_json, some_of
from claude_runner.runs.invocation import PACKAGE, installed_command

# Digests of what we wrote, by which a user's edits are told from an older version.
_MANIFEST = ".installed.json"
_COMMAND = r"(?:(?<=`)|(?<=\$\()|^)claude-runner(?= )"


def skills_home(agent: str) -> Path:
    if agent == "codex":
        return Path.home() / ".agents/skills"
    return config_directory(os.environ.get(CONFIG_VARIABLE)) / "skills"


def install(skills: Path, *, force: bool) -> tuple[Path, list[Path]]:
    """The skill's directory, and the copies that were kept of edited files."""
    target, files = skills / "claude-runner", _files()
    ours: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        ours = dict(json.loads((target / _MANIFEST).read_bytes()))
    digests = {name: _digest(content) for name, content in files.items()}
    try:
        present = {
            str(path.relative_to(target)): _digest(path.read_bytes())
            for path in (*target.glob("*.md"), *target.glob("references/*.md"))
        }
        edited = [it for it in files if present.get(it) not in (None, ours.get(it), digests[it])]
        if edited and not force:
            advice = "--force replaces them and keeps a copy of each"
            raise Refusal(f"{target} has edited files ({some_of(edited)}); {advice}")
        suffix = time.strftime(".%Y%m%d-%H%M%S.bak")
        backups = [(target / name).rename(target / f"{name}{suffix}") for name in edited]
        (target / "references").mkdir(parents=True, exist_ok=True)
        for name in present.keys() - files.keys():
            if present[name] == ours.get(name):
                (target / name).unlink()
        for name, content in files.items():
            replace_file(target / name, content, 0o666)
        replace_json(target / _MANIFEST, digests)
    except OSError as error:
        raise Refusal(f"cannot install in {target} ({error.strerror}); use --dest") from None
    return target, backups


def _files() -> dict[str, bytes]:
    # A wheel carries the skill inside the package; a checkout has it at the top.
    source = next(it for it in (PACKAGE / "skill", PACKAGE.parent) if (it / "SKILL.md").exists())
    command = shlex.join(installed_command())
    skill = (source / "SKILL.md").read_text("utf-8")
    pages = {f"references/{it.name}": it.read_bytes() for it in source.glob("references/*.md")}
    named = re.sub(_COMMAND, lambda match: command, skill, flags=re.MULTILINE)
    return {"SKILL.md": os.fsencode(named), **pages}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
