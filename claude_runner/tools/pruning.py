"""Removing old runs and their worktrees, and nothing that anyone still needs."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.runs import locks
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, some_of
from claude_runner.runs.listing import Listing
from claude_runner.runs.status import age, is_live
from claude_runner.workspace.git import GitError
from claude_runner.workspace.patching import unapplied
from claude_runner.workspace.worktree import WORKTREES, Worktree

# A worktree that no run has entered yet may be one that is still being made.
_MAKING_SECONDS = 3600


class Decision(NamedTuple):
    path: str
    # Why it stays, or None if it goes.
    kept: str | None = None


def prune(root: Path, older_than: float, *, force: bool, dry_run: bool) -> Iterator[Decision]:
    by_worktree: defaultdict[str | None, list[Path]] = defaultdict(list)
    for status in Listing(root).read():
        with suppress(Refusal, ValueError, TypeError):
            if (
                not is_live(status)
                and age(status["ended_at"] or status["updated_at"]) >= older_than
            ):
                directory = RunDirectory(Path(status["run_dir"]))
                record = directory.read_record()
                if reason := _reason_to_keep(directory, status, record):
                    yield Decision(status["run_dir"], reason)
                else:
                    by_worktree[record.get("worktree")].append(directory.path)
    for home in root.glob(f"{WORKTREES}/*/worktree.json"):
        entered = (home.parent / "runs").exists()
        if time.time() - home.stat().st_mtime >= max(older_than, 0 if entered else _MAKING_SECONDS):
            by_worktree.setdefault(str(home.parent), [])

    for worktree, runs in by_worktree.items():
        decision = _prune_worktree(Path(worktree), runs, force, dry_run) if worktree else None
        if decision:
            yield decision
        for run in sorted(runs):
            # `apply` needs a run to name.
            kept = decision and decision.kept and "its worktree stays"
            yield Decision(str(run), kept) if kept else _remove(run, dry_run)


def _reason_to_keep(directory: RunDirectory, status: Json, record: Json) -> str | None:
    if record.get("batch"):
        return "it is a batch's record that its task ran"
    if status["state"] == "lost" and locks.is_held(directory.events):
        return "its Claude is still alive; stop it first"
    return None


def _prune_worktree(home: Path, going: list[Path], force: bool, dry_run: bool) -> Decision | None:
    try:
        worktree = Worktree(home)
    except (OSError, ValueError, LookupError):
        return None
    try:
        with worktree.held():
            if not set(worktree.runs()) <= set(going):
                return None
            if not force and (files := unapplied(worktree)):
                advice = "apply it, or use --force"
                return Decision(str(worktree.root), f"unapplied work in {some_of(files)}; {advice}")
            if not dry_run:
                worktree.remove()
    except (GitError, OSError) as error:
        return Decision(str(worktree.root), str(error))
    return Decision(str(worktree.root))


def _remove(run: Path, dry_run: bool) -> Decision:
    try:
        if not dry_run:
            shutil.rmtree(run)
    except OSError as error:
        return Decision(str(run), str(error))
    return Decision(str(run))
