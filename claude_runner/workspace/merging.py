"""What a checkout needs to have a worktree's change: a three-way merge, file by file.

`git apply` would not do: it finds a hunk's place by its context, and so can pick the wrong one.
"""

import filecmp
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.workspace.baseline import Baseline
from claude_runner.workspace.git import GitError
from claude_runner.workspace.index import Edit, Index, Version
from claude_runner.workspace.survey import ancestors, entries


class Write(NamedTuple):
    # None for a copy of the worktree's file.
    content: bytes | None = None
    permissions: int | None = None


class Merge:
    def __init__(self, baseline: Baseline, checkout: Path) -> None:
        self.worktree, self.checkout = baseline.root, checkout
        self.writes: dict[str, Write] = {}
        self.removals: set[str] = set()
        self.conflicts: set[str] = set()
        baseline.look()
        change = baseline.change()
        self.left_out = [path for path in change.left_out if not self._was_copied(path)]
        if change.edits:
            with tempfile.TemporaryDirectory() as scratch:
                self._compare(baseline, change.edits, Path(scratch))
            self.conflicts.update(filter(self._is_obstructed, self.writes))

    @property
    def files(self) -> list[str]:
        """Those of the change that the checkout does not have yet, but for the ones left out."""
        return sorted({*self.writes, *self.removals, *self.conflicts})

    def _compare(self, baseline: Baseline, edits: dict[str, Edit], scratch: Path) -> None:
        index = baseline.start_for(self.checkout, scratch / "index")
        start = index.tree()
        known = [path for path, edit in edits.items() if edit.before.exists]
        index.update(known, "--no-skip-worktree")
        is_skipped = entries(index.git, None, [])
        self.conflicts.update(index.store(list(edits)))
        meanwhile = index.edits_since(start)
        for path, (base, theirs) in edits.items():
            ours = meanwhile[path].after if path in meanwhile else base
            if is_skipped.get(path) and not ours.exists:
                # Outside a sparse checkout, only git's index could say that a file is deleted.
                if theirs.exists:
                    self.writes[path] = Write()
                else:
                    self.conflicts.add(path)
            elif ours == theirs or path in self.conflicts:
                continue
            elif ours.is_file and theirs.is_file and base.is_file:
                self._merge_file(path, index, (ours, base, theirs), scratch)
            elif ours != base:
                self.conflicts.add(path)
            elif theirs.exists:
                self.writes[path] = Write()
            else:
                self.removals.add(path)

    def _merge_file(
        self, path: str, index: Index, versions: tuple[Version, Version, Version], scratch: Path
    ) -> None:
        ours, base, theirs = versions
        file = self.checkout / path
        permissions = stat.S_IMODE(file.stat().st_mode)
        if theirs.mode != base.mode:
            executable = (permissions & 0o444) >> 2 if theirs.mode == "100755" else 0
            permissions = permissions & ~0o111 | executable
        if ours.blob == base.blob != theirs.blob:
            self.writes[path] = Write(None, permissions)
            return
        present = file.read_bytes()
        unaffected = theirs.blob in (base.blob, ours.blob)
        merged = present if unaffected else _merged_text(present, index, versions, scratch)
        if merged is None:
            self.conflicts.add(path)
        elif merged != present or permissions != stat.S_IMODE(file.stat().st_mode):
            self.writes[path] = Write(merged, permissions)

    def _was_copied(self, path: str) -> bool:
        pair = (self.worktree / path, self.checkout / path)
        with suppress(OSError):
            return not any(map(os.path.lexists, pair)) or filecmp.cmp(*pair, shallow=False)
        return False

    def _is_obstructed(self, path: str) -> bool:
        """By a file where a directory must be, or the reverse."""
        for parent in ancestors(path):
            if not is_directory(self.checkout / parent):
                return os.path.lexists(self.checkout / parent) and parent not in self.removals
        target = self.checkout / path
        inside = target.rglob("*") if is_directory(target) else ()
        files = {str(it.relative_to(self.checkout)) for it in inside if not is_directory(it)}
        return not files <= self.removals


def _merged_text(
    present: bytes, index: Index, versions: tuple[Version, ...], scratch: Path
) -> bytes | None:
    """Merged as git stores it, then given the file's own line endings. None on a conflict."""
    sides = [scratch / name for name in ("ours", "base", "theirs")]
    try:
        contents = index.contents(versions)
        for side, content in zip(sides, contents, strict=True):
            side.write_bytes(content)
        merged = index.git.run("merge-file", "--stdout", *map(str, sides))
    except GitError:
        return None
    if present == contents[0]:
        return merged
    if present.replace(b"\r\n", b"\n") != contents[0]:
        return None
    is_mostly_crlf = 2 * present.count(b"\r\n") > present.count(b"\n")
    return merged.replace(b"\n", b"\r\n") if is_mostly_crlf else merged


def is_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
