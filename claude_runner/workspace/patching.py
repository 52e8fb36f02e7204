"""Bringing a worktree's change into its source checkout: all of it or nothing."""

import os
from pathlib import Path
from typing import NamedTuple

from claude_runner.runs import locks
from claude_runner.workspace.git import Git, GitError
from claude_runner.workspace.survey import ancestors
from claude_runner.workspace.worktree import Worktree


class Application(NamedTuple):
    # False if anything stood in the way, in which case the checkout is untouched.
    applies: bool
    files: list[str]
    conflicts: list[str]
    left_out: list[str]


def apply_change(worktree: Worktree, *, check: bool, partial: bool) -> Application:
    patch = worktree.home / "change.diff"
    # One at a time per repository, or a second patch could land between our check and our write.
    with locks.holding_directory(worktree.common_dir):
        tracker = worktree.tracker()
        tracker.look()
        with patch.open("wb") as file:
            change = tracker.change(file)
        carried = sorted(set(change.files) - set(change.left_out))
        git = Git(worktree.source)
        git.disarm()
        apply = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace", str(patch))
        conflicts = _obstructed(worktree, carried)
        try:
            if carried:
                git.run(*apply, "--check")
        except GitError as error:
            conflicts |= _named_in(error.stderr, carried)
        applies = not conflicts and (partial or not change.left_out)
        if applies and carried and not check:
            git.run(*apply)
            tracker.restart_from_latest()
        patch.unlink()
    return Application(applies, carried, sorted(conflicts), change.left_out)


def _named_in(complaint: str, paths: list[str]) -> set[str]:
    lines = complaint.splitlines()
    subjects = {line.removeprefix("error: ").rpartition(": ")[0] for line in lines}
    subjects.update(quoted for line in lines for quoted in line.split("'")[1::2])
    return subjects.intersection(paths) or set(paths)


def _obstructed(worktree: Worktree, paths: list[str]) -> set[str]:
    """What `git apply --check` lets through, only to fail with half the files written."""
    changing = set(paths)

    def is_obstructed(path: str) -> bool:
        directory = worktree.source
        for parent in ancestors(path):
            if not os.path.lexists(worktree.source / parent):
                break
            if not _is_directory(worktree.source / parent):
                return parent not in changing
            directory = worktree.source / parent
        target = worktree.source / path
        inside = target.rglob("*") if _is_directory(target) else ()
        staying = {str(it.relative_to(worktree.source)) for it in inside if not _is_directory(it)}
        return not staying <= changing or not os.access(directory, os.W_OK)

    return set(filter(is_obstructed, paths))


def _is_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
