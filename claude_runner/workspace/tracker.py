"""What has changed in a repository's git-visible files since a starting point.

The starting point is a copy of the index, brought up to date with the files as they are, with new
content in a private object directory. Each look does the same to a second copy, and the patch is
the difference between the two. All state is on disk, so another process can take over.
"""

import json
import os
import shutil
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from claude_runner.runs.files import Json, replace_json
from claude_runner.workspace.git import Git, GitError, Repository
from claude_runner.workspace.index import Edit, Index, is_storable, lstat
from claude_runner.workspace.survey import ancestors, entries, filtered, special_entries, survey

_MEGABYTE = 1024 * 1024
# Files over a megabyte are stored smallest first until this much is; the rest are only watched.
# The start is the stricter, since a data file that never changes would cost its size every run.
START_BUDGET = 64 * _MEGABYTE
CHANGE_BUDGET = 512 * _MEGABYTE
_ABSENT = "absent"


class OwnFiles(NamedTuple):
    """The runner's own files, which are neither progress nor part of the change."""

    paths: list[str]
    # Device and inode, since a descriptor has no portable path.
    identities: list[list[int]]

    def pathspecs(self, root: Path) -> list[str]:
        inside = [path for path in self.paths if path.startswith(f"{root}/")]
        return [f":(exclude,literal){path.removeprefix(f'{root}/')}" for path in inside]

    def includes(self, info: os.stat_result) -> bool:
        return [info.st_dev, info.st_ino] in self.identities


class Change(NamedTuple):
    # Paths from the repository root.
    files: list[str]
    # Those that a patch cannot carry: filtered, too large, unreadable or in another repository.
    left_out: list[str]
    # The others.
    edits: dict[str, Edit]


class Tracker:
    def __init__(self, home: Path, state: Json, cancelled: threading.Event | None = None) -> None:
        self._home = home
        self._state = state
        self.root = Path(state["root"])
        self._git = self._git_in(self.root, cancelled)
        self._start, self._latest = (Index(self._git, home / it) for it in ("start", "latest"))
        self._own = OwnFiles(*state["own"])
        self._ignored_at_start = set(state["ignored"])
        self._nested = {
            path: Tracker.open(home / name, cancelled) for path, name in state["nested"].items()
        }

    @classmethod
    def open(cls, home: Path, cancelled: threading.Event | None = None) -> Self:
        return cls(home, json.loads((home / "state.json").read_bytes()), cancelled)

    @classmethod
    def begin(
        cls,
        repository: Repository,
        home: Path,
        own: OwnFiles,
        cancelled: threading.Event | None = None,
    ) -> Self:
        (home / "objects/pack").mkdir(parents=True)
        state: Json = {
            "root": str(repository.root),
            "objects": str(repository.common_dir / "objects"),
            "index": str(repository.index_file),
            "began": time.time(),
            "own": own,
            "ignored": [],
            # Other repositories inside this one, and where their trackers live.
            "nested": {},
            # Path to [fingerprint at the start, latest fingerprint], for what is not stored.
            "watched": {},
            # What the last look could not read.
            "unread": [],
            "differs": False,
        }
        tracker = cls(home, state, cancelled)
        with suppress(FileNotFoundError):
            # With its mtime, by which git knows which entries are too recent to trust.
            shutil.copy2(repository.index_file, tracker._start.file)
        tracker._record_start()
        return tracker

    def look(self) -> float | None:
        """When content last changed, in epoch seconds, if it has since the previous look."""
        self._git.disarm()
        unread_before = self._state["unread"]
        changed = self._take_in()
        if not all(lstat(self.root, path) for path in changed):
            # With core.ignoreCase, git hides `A` for as long as the index has `a`.
            changed += self._take_in()
        changed += self._refresh_watched()
        if changed or unread_before:
            self._save()
        times = [self._changed_at(path) for path in changed]
        times += [at for nested in self._present().values() if (at := nested.look())]
        return max(times, default=None)

    def change(self, patch: IO[bytes] | None = None) -> Change:
        """The change as of the last look, written to `patch` in the form that `git apply` takes."""
        left_out = {path for path, (then, now) in self._state["watched"].items() if then != now}
        left_out.update(self._state["unread"])
        edits: dict[str, Edit] = {}
        if self._state["differs"]:
            start = self._start.tree()
            edits = self._latest.edits_since(start)
            if patch and edits:
                try:
                    self._latest.write_patch(start, left_out & edits.keys(), patch)
                except GitError:
                    left_out |= self._latest.without_originals(edits)
                    self._latest.write_patch(start, left_out & edits.keys(), patch)
        present = self._present()
        left_out |= self._nested.keys() - present.keys()
        for path, nested in present.items():
            left_out |= {f"{path}/{file}" for file in nested.change().files}
        edits = {path: edit for path, edit in edits.items() if path not in left_out}
        return Change(sorted({*edits, *left_out}), sorted(left_out), edits)

    def _record_start(self) -> None:
        self._git.disarm()
        special = special_entries(self._git, self._start.file)
        self._start.update(special.assumed_unchanged, "--no-assume-unchanged")
        self._start.update(special.skipped, "--no-skip-worktree")
        found = survey(self._git, self._start.file, self._own.pathspecs(self.root))
        if found.staged_blobs:
            # Only the index refers to these, so the worker's `git gc` could delete them.
            feed = "".join(f"{blob}\n" for blob in found.staged_blobs).encode()
            pack = str(self._home / "objects/pack/staged")
            self._git.run("pack-objects", "--quiet", "--window=0", pack, feed=feed)
        files, repositories = self._sort_out(found.modified + found.untracked)
        stored, watched = self._split_by_cost(files, START_BUDGET)
        watched += self._start.store(stored)
        watched += [path for path in repositories + special.submodules if not self._follow(path)]
        self._state["watched"] = {path: [self._fingerprint(path)] * 2 for path in watched}
        self._state["ignored"] = [path.rstrip("/") for path in found.ignored]
        self._ignored_at_start = set(self._state["ignored"])
        self._save()

    def _git_in(self, root: Path, cancelled: threading.Event | None = None) -> Git:
        git = Git(root, cancelled)
        escaped = self._state["objects"].replace("\\", "\\\\").replace('"', '\\"')
        git.variables["GIT_OBJECT_DIRECTORY"] = str(self._home / "objects")
        git.variables["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{escaped}"'
        return git

    def _take_in(self) -> list[str]:
        """Bring the latest snapshot up to date. Returns the paths that it needed."""
        files, repositories = self._sort_out(self._differing())
        stored, watched = self._split_by_cost(files, CHANGE_BUDGET)
        if stored:
            self._diverge()
        self._state["unread"] = self._latest.store(stored)
        for path in watched + [path for path in repositories if self._follow(path)]:
            self._state["watched"].setdefault(path, [None, None])
        return stored

    def _diverge(self) -> None:
        """Until something changes, the start serves as the latest snapshot too."""
        if not self._state["differs"] and self._start.file.exists():
            shutil.copy2(self._start.file, self._latest.file)
        self._state["differs"] = True

    def _differing(self) -> list[str]:
        index = self._latest if self._state["differs"] else self._start
        pathspecs, live = self._own.pathspecs(self.root), Path(self._state["index"])
        ours: dict[str, bool] = {}
        theirs: dict[str, bool] = {}
        # Only the worker's index knows of a `git add --force`, or a change to a sparse checkout.
        if live.exists() and live.stat().st_mtime >= self._state["began"]:
            ours, theirs = (entries(self._git, it, pathspecs) for it in (index.file, live))
            checked_out = [
                path for path, skipped in ours.items() if skipped and not theirs.get(path)
            ]
            index.update(checked_out, "--no-skip-worktree")
        found = survey(self._git, index.file, pathspecs)
        modified = [it for it in found.modified if not theirs.get(it) or lstat(self.root, it)]
        new = found.untracked
        if found.ignored:
            added = theirs.keys() - ours.keys() - {*new}
            new += [path for path in added if is_storable(self.root, path)]
        return modified + [path for path in new if not self._was_ignored(path)]

    def _was_ignored(self, path: str) -> bool:
        """A `.env` stays out of the patch even if the worker stops ignoring it."""
        if self._ignored_at_start.isdisjoint(ancestors(path)):
            return path in self._ignored_at_start
        return bool(self._changed_at(path) < self._state["began"])

    def _sort_out(self, paths: list[str]) -> tuple[dict[str, int], list[str]]:
        """The files among `paths` that git could store, with their sizes, and the repositories."""
        files, repositories = {}, []
        for path in paths:
            if path.endswith("/"):
                repositories.append(path[:-1])
            elif path not in self._state["watched"]:
                info = lstat(self.root, path)
                if info is None or stat.S_ISDIR(info.st_mode):
                    files[path] = -1
                elif not self._own.includes(info):
                    files[path] = info.st_size
        return files, repositories

    def _split_by_cost(self, sizes: dict[str, int], budget: int) -> tuple[list[str], list[str]]:
        watched = filtered(self._git, self._start.file, list(sizes))
        for path in sorted(sizes.keys() - watched, key=sizes.__getitem__):
            if sizes[path] > _MEGABYTE and (budget := budget - sizes[path]) < 0:
                watched.add(path)
        return [path for path in sizes if path not in watched], list(watched)

    def _follow(self, path: str) -> bool:
        """Start to track the repository at `path`. False if we do already, or if it is none."""
        if path in self._nested or not os.path.lexists(self.root / path / ".git"):
            return False
        name = f"nested-{os.urandom(4).hex()}"
        try:
            repository = Git(self.root / path, self._git.cancelled).locate()
            if repository.root != self.root / path:
                return False
            nested = Tracker.begin(repository, self._home / name, self._own, self._git.cancelled)
        except GitError:
            return False
        self._nested[path], self._state["nested"][path] = nested, name
        return True

    def _present(self) -> dict[str, "Tracker"]:
        return {path: it for path, it in self._nested.items() if (it.root / ".git").exists()}

    def _refresh_watched(self) -> list[str]:
        changed = []
        for path, fingerprints in self._state["watched"].items():
            if fingerprints[1] != (fingerprint := self._fingerprint(path)):
                fingerprints[1] = fingerprint
                changed.append(path)
        return changed

    def _fingerprint(self, path: str) -> str:
        if (info := lstat(self.root, path)) is None:
            return _ABSENT
        if stat.S_ISDIR(info.st_mode):
            return "filled" if os.listdir(self.root / path) else _ABSENT
        return f"{info.st_mode} {info.st_size} {info.st_mtime_ns}"

    def _changed_at(self, path: str) -> float:
        """A deleted file is dated by the nearest directory that is left."""
        candidates = (path, *reversed(ancestors(path)), ".")
        return next((info.st_ctime for it in candidates if (info := lstat(self.root, it))), 0.0)

    def _save(self) -> None:
        replace_json(self._home / "state.json", self._state)
