"""Asking git what differs from an index."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from claude_runner.workspace.git import Git, fields, zero_ended

_SUBMODULE_MODE = "160000"
# How many fields precede the path in each kind of porcelain v2 line.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}


class Survey(NamedTuple):
    # Tracked files whose content or mode differs from the index.
    modified: list[str]
    # Files that the index lacks; a nested repository is one entry that ends in a slash.
    untracked: list[str]
    ignored: list[str]
    staged_blobs: list[str]


class SpecialEntries(NamedTuple):
    submodules: list[str]
    assumed_unchanged: list[str]
    skipped: list[str]


def survey(git: Git, index: Path, pathspecs: list[str]) -> Survey:
    output = git.run(
        *("status", "--porcelain=v2", "-z", "--no-renames", "--no-ahead-behind"),
        *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=all", "--"),
        *pathspecs,
        index=index,
    )
    found = Survey([], [], [], [])
    for line in fields(output):
        if line[0] == "?":
            found.untracked.append(line[2:])
        elif line[0] == "!":
            found.ignored.append(line[2:])
        elif line[0] in _FIELDS_BEFORE_PATH:
            _, states, *details, path = line.split(" ", _FIELDS_BEFORE_PATH[line[0]])
            staged, unstaged = states[0], states[1]
            if line[0] == "u" or unstaged != ".":
                found.modified.append(path)
            elif staged in "AMT" and details[2] != _SUBMODULE_MODE:
                found.staged_blobs.append(details[-1])
    return found


def special_entries(git: Git, index: Path) -> SpecialEntries:
    """The index entries whose edits `git status` does not show."""
    listing = b"\0" + git.run("ls-files", "-z", "-v", "--stage", index=index)
    found = SpecialEntries([], [], [])
    for tag, mode, name in re.findall(rb"\0(?!H 1[02])(\w) (\d+) [^\t]*\t([^\0]*)", listing):
        path = os.fsdecode(name)
        if mode.decode() == _SUBMODULE_MODE:
            found.submodules.append(path)
            continue
        if tag.islower():
            found.assumed_unchanged.append(path)
        # In a sparse checkout the absent ones are not deletions.
        if tag in b"Ss" and os.path.lexists(git.directory / path):
            found.skipped.append(path)
    return found


def entries(git: Git, index: Path | None, pathspecs: list[str]) -> dict[str, bool]:
    """Each path in the index, and whether a sparse checkout skips it."""
    listing = git.run("ls-files", "-z", "-t", "--", *pathspecs, index=index)
    return {line[2:]: line[0] == "S" for line in fields(listing)}


def filtered(git: Git, index: Path, paths: list[str]) -> set[str]:
    """Those of `paths` that git would store through a program, as LFS and git-crypt do."""
    if not git.filters or not paths:
        return set()
    output = git.run("check-attr", "-z", "--stdin", "filter", feed=zero_ended(paths), index=index)
    answers = fields(output)
    pairs = zip(answers[::3], answers[2::3], strict=True)
    return {path for path, name in pairs if name in git.filters}


def ancestors(path: str) -> list[str]:
    """`a/b/c` gives `a` and `a/b`."""
    return [path[: match.start()] for match in re.finditer("/", path)]
