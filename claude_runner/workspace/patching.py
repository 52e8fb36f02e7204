"""Bringing a worktree's change into its source checkout: all of it or nothing."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.runs import locks
from claude_runner.workspace.merging import Merge, Write, is_directory
from claude_runner.workspace.survey import ancestors
from claude_runner.workspace.worktree import Worktree


class Application(NamedTuple):
    # False if anything stood in the way, in which case the checkout is untouched.
    applies: bool
    files: list[str]
    conflicts: list[str]
    left_out: list[str]


def unapplied(worktree: Worktree) -> list[str]:
    if not worktree.is_whole():
        return []
    merge = Merge(worktree.baseline(), worktree.source)
    return merge.files + merge.left_out


def apply_change(worktree: Worktree, *, check: bool, partial: bool, again: bool) -> Application:
    # One at a time per repository, or a second change could land between our merge and our write.
    with locks.holding_directory(worktree.common_dir):
        baseline = worktree.baseline()
        if again:
            baseline.rewind()
        merge = Merge(baseline, worktree.source)
        applies = not merge.conflicts and (partial or not merge.left_out)
        if applies and not check:
            with _uninterrupted():
                if merge.files:
                    _carry_out(merge)
                baseline.note_applied()
    return Application(applies, merge.files, sorted(merge.conflicts), merge.left_out)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _carry_out(merge: Merge) -> None:
    """Write everything aside first. What remains is renames, and those can be undone."""
    checkout = merge.checkout
    aside = Path(tempfile.mkdtemp(prefix=".claude-runner-apply-", dir=checkout))
    drafts = {path: aside / f"new-{number}" for number, path in enumerate(merge.writes)}
    try:
        with ExitStack() as undo:
            for path, draft in drafts.items():
                _draft(draft, merge.worktree / path, merge.writes[path])
            for number, path in enumerate([*merge.removals, *drafts]):
                _put(drafts.get(path), checkout, path, aside / f"old-{number}", undo)
            undo.pop_all()
    except OSError:
        # Should an undo have failed too, this is the only copy of the user's file.
        if not any(aside.glob("old-*")):
            shutil.rmtree(aside)
        raise
    shutil.rmtree(aside)
    emptied = {parent for path in merge.removals for parent in ancestors(path)}
    for parent in sorted(emptied, reverse=True):
        with suppress(OSError):
            (checkout / parent).rmdir()


def _draft(draft: Path, original: Path, write: Write) -> None:
    if write.content is None:
        shutil.copy(original, draft, follow_symlinks=False)
    else:
        draft.write_bytes(write.content)
    if write.permissions is not None:
        draft.chmod(write.permissions)


def _put(draft: Path | None, checkout: Path, path: str, backup: Path, undo: ExitStack) -> None:
    for parent in (checkout / it for it in ancestors(path)):
        if not is_directory(parent):
            parent.mkdir()
            undo.callback(parent.rmdir)
    target = checkout / path
    if os.path.lexists(target):
        target.rename(backup)
        undo.callback(backup.rename, target)
    if draft:
        draft.rename(target)
        undo.callback(target.unlink)
