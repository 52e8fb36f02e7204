"""A worktree's tracker. Its start is what the source checkout is known to have, and so it moves.

origin        the start as it first was
forks/<name>  the files when a fork was made, kept by both sides until either is applied
"""

import os
import shutil
import time
from pathlib import Path

from claude_runner.workspace.git import Repository
from claude_runner.workspace.index import Index
from claude_runner.workspace.survey import entries
from claude_runner.workspace.tracker import Tracker


class Baseline(Tracker):
    def keep_origin(self) -> None:
        if not self._start.file.exists():
            self._git.run("read-tree", "--empty", index=self._start.file)
        shutil.copy2(self._start.file, self._home / "origin")

    def rewind(self) -> None:
        """Compare with the origin, for as long as this object lives."""
        self._start = Index(self._git, self._home / "origin")

    def prepare_fork(self) -> set[str]:
        """Returns the paths that a fork needs, ignored or not, lest they look deleted there."""
        self.look()
        self._diverge()
        self._save()
        (self._home / "forks").mkdir(exist_ok=True)
        shutil.copy2(self._latest.file, self._home / f"forks/{time.time_ns()}")
        return {*entries(self._git, self._latest.file, []), *self._state["watched"]}

    def copy_for(self, repository: Repository, home: Path) -> None:
        shutil.copytree(self._home, home)
        moved = {"root": str(repository.root), "index": str(repository.index_file), "nested": {}}
        Baseline(home, self._state | moved)._save()

    def start_for(self, root: Path, file: Path) -> Index:
        """The start as an index at `file`, to compare the files at `root` with."""
        index = Index(self._git_in(root), file)
        index.git.disarm()
        shutil.copy2(self._start.file, file)
        return index

    def note_applied(self) -> None:
        """The checkout has our change now, and with it all that we share with other worktrees."""
        worktrees = self._home.parent.parent
        for fork in sorted(self._home.glob("forks/*")):
            for shared in worktrees.glob(f"*/{self._home.name}/forks/{fork.name}"):
                os.replace(shared, shared.parent.with_name("start"))
        if self._state["differs"]:
            shutil.copy2(self._latest.file, self._home / "start")
