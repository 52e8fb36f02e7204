"""A private git index: a snapshot of a directory's files that leaves the repository alone."""

import io
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from claude_runner.workspace.git import Git, GitError, fields, zero_ended
from claude_runner.workspace.survey import ancestors

# Git gives up on all files when one shrinks under it. After this many tries that one is left out.
_TRIES_PER_FILE = 3
_MOST_TRIES = 30


class Version(NamedTuple):
    mode: str
    blob: str

    @property
    def exists(self) -> bool:
        return self.mode != "000000"

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Edit(NamedTuple):
    before: Version
    after: Version


def lstat(root: Path, path: str) -> os.stat_result | None:
    try:
        return os.lstat(f"{root}/{path}")
    except OSError:
        return None


def is_storable(root: Path, path: str) -> bool:
    info = lstat(root, path)
    return bool(info and (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)))


class Index:
    def __init__(self, git: Git, file: Path) -> None:
        self.git, self.file = git, file

    def update(self, paths: list[str], *flags: str) -> None:
        if paths:
            # The threshold sends all content to one pack, not to a file each.
            command = ("-c", "core.bigFileThreshold=1", "update-index", *flags, "-z", "--stdin")
            self.git.run(*command, feed=zero_ended(paths), index=self.file)

    def store(self, paths: list[str]) -> list[str]:
        """Take in these paths as they are now. Returns those that could not be read."""
        root = self.git.directory
        # Removals first and by name: a path may now lie behind a symlink, or be a directory.
        parents = {parent for path in paths for parent in ancestors(path)}
        links = {parent for parent in parents if os.path.islink(f"{root}/{parent}")}
        gone = {
            path
            for path in paths
            if not is_storable(root, path) or (links and not links.isdisjoint(ancestors(path)))
        }
        self.update(list(gone), "--force-remove")
        present = [path for path in paths if path not in gone]
        unread = {path for path in present if _is_forbidden(f"{root}/{path}")}
        failures: list[str] = []
        while True:
            present = [path for path in present if path not in unread]
            try:
                self.update(present, "--add", "--remove", "--replace")
                return sorted(unread)
            except GitError as error:
                named = [path for path in present if _names(error.stderr, path)]
                if not named or len(failures) >= _MOST_TRIES:
                    raise
                failures += named
                unread.update(it for it in named if failures.count(it) >= _TRIES_PER_FILE)

    def tree(self) -> str:
        return self.git.run("write-tree", "--missing-ok", index=self.file).decode().strip()

    def edits_since(self, tree: str) -> dict[str, Edit]:
        listing = fields(self._diff(tree, "--raw", "-z", "--no-abbrev", "--"))
        edits = {}
        for versions, path in zip(listing[::2], listing[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = versions.removeprefix(":").split()
            edits[path] = Edit(Version(old_mode, old_blob), Version(new_mode, new_blob))
        return edits

    def write_patch(self, tree: str, without: set[str], into: IO[bytes]) -> None:
        form = ("--patch", "--binary", "--full-index", "--no-ext-diff", "--no-textconv")
        into.seek(0)
        into.truncate()
        self._diff(tree, *form, "--", *(f":(exclude,literal){it}" for it in without), into=into)

    def without_originals(self, edits: dict[str, Edit]) -> set[str]:
        """The edits whose earlier content a rewrite of history and a `git gc` have taken."""
        blobs = {path: edit.before.blob for path, edit in edits.items() if edit.before.exists}
        feed = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        answers = self.git.run("cat-file", "--batch-check", feed=feed).splitlines()
        return {path for path, it in zip(blobs, answers, strict=True) if it.endswith(b"missing")}

    def contents(self, versions: Sequence[Version]) -> list[bytes]:
        feed = "".join(f"{version.blob}\n" for version in versions).encode()
        output = io.BytesIO(self.git.run("cat-file", "--batch=%(objectsize)", feed=feed))
        try:
            return [output.read(int(output.readline()) + 1)[:-1] for _ in versions]
        except ValueError:
            raise GitError("an earlier version is missing") from None

    def _diff(self, tree: str, *arguments: str, into: IO[bytes] | None = None) -> bytes:
        command = ("diff-index", "--cached", "--no-renames", "--ignore-submodules=all", tree)
        return self.git.run(*command, *arguments, into=into, index=self.file)


def _names(complaint: str, path: str) -> bool:
    return f"'{path}'" in complaint or f" {path}\n" in complaint


def _is_forbidden(path: str) -> bool:
    return not os.access(path, os.R_OK) and os.path.isfile(path) and not os.path.islink(path)
