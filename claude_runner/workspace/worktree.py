"""A worktree that starts as a copy of a checkout, and whose change can be brought back.

<home>/<repository name>/   the worktree
<home>/worktree.json        where it came from
<home>/base/                its baseline
<home>/runs/                a link to each run that has worked here
"""

import json
import os
import shutil
import stat
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from claude_runner.runs import locks
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import replace_json
from claude_runner.runs.status import read_stored
from claude_runner.workspace.baseline import Baseline
from claude_runner.workspace.git import Git, GitError, Repository, fields
from claude_runner.workspace.survey import ancestors
from claude_runner.workspace.tracker import OwnFiles

# The directory under a run root that holds the homes.
WORKTREES = ".worktrees"
_SMALL_FILE_BYTES = 64 * 1024


class Worktree:
    def __init__(self, home: Path) -> None:
        origin = json.loads((home / "worktree.json").read_bytes())
        self.home = home
        self.source = Path(origin["source"])
        self.common_dir = Path(origin["common_dir"])
        self.root: Path = home / origin["name"]
        # The workspace may be a subdirectory of its repository.
        self.workspace: Path = self.root / origin["subdirectory"]

    @classmethod
    def create(
        cls, home: Path, workspace: Path, own: OwnFiles, forked_from: "Worktree | None" = None
    ) -> Self:
        repository = Git(workspace).locate()
        source = forked_from.source if forked_from else repository.root
        home.mkdir(0o700, parents=True)
        origin = {
            "source": str(source),
            "common_dir": str(repository.common_dir),
            "name": source.name + "-checkout" * (source.name in ("base", "runs", "worktree.json")),
            "subdirectory": str(workspace.relative_to(repository.root)),
        }
        replace_json(home / "worktree.json", origin)
        worktree = cls(home)
        try:
            if forked_from:
                with forked_from.held():
                    shared = forked_from.baseline()
                    copy = worktree._check_out(repository, own, shared.prepare_fork())
                    shared.copy_for(copy, home / "base")
            else:
                copy = worktree._check_out(repository, own, set())
                Baseline.begin(copy, home / "base", OwnFiles([], [])).keep_origin()
        except BaseException:
            worktree.remove()
            raise
        return worktree

    @classmethod
    def containing(cls, path: Path) -> Self | None:
        for home in path.parents:
            if home.parent.name == WORKTREES and (home / "worktree.json").exists():
                return cls(home)
        return None

    def held(self) -> AbstractContextManager[int]:
        """No run enters meanwhile, so what `runs` says stays true."""
        return locks.holding_directory(self.home)

    def baseline(self) -> Baseline:
        return Baseline.open(self.home / "base")

    def is_whole(self) -> bool:
        return self.root.exists() and (self.home / "base/state.json").exists()

    def add_run(self, run_id: str, directory: Path) -> None:
        try:
            with self.held():
                (self.home / "runs").mkdir(exist_ok=True)
                (self.home / "runs" / run_id).symlink_to(directory)
        except FileNotFoundError:
            raise Refusal(f"the worktree {self.root} has just been removed") from None

    def runs(self) -> list[Path]:
        """The directories, of those that still exist, of the runs that have worked here."""
        return [link.readlink() for link in self.home.glob("runs/*") if _leads_to_its_run(link)]

    def remove(self) -> None:
        # Go's module cache, for one, makes its directories read-only.
        for directory, _, _ in os.walk(self.root):
            if not os.access(directory, os.W_OK):
                os.chmod(directory, 0o700)
        # `git worktree prune` would also drop the user's own worktrees on unmounted disks.
        with suppress(GitError, FileNotFoundError), locks.holding_directory(self.common_dir):
            Git(self.common_dir).run("worktree", "remove", "--force", "--force", str(self.root))
        shutil.rmtree(self.home)

    def _check_out(self, repository: Repository, own: OwnFiles, more: set[str]) -> Repository:
        git = Git(repository.root)
        if not git.commit_of("HEAD"):
            raise GitError("the repository has no commit yet")
        # Git reads every worktree's record while adding one, and fails on one that is half made.
        with locks.holding_directory(repository.common_dir):
            git.run("worktree", "add", "--detach", "--no-checkout", str(self.root), "HEAD")
        git.disarm()
        self._copy_files(git, own, more)
        self.workspace.mkdir(parents=True, exist_ok=True)
        inside = Git(self.root)
        copy = inside.locate()
        for shared in repository.index_file.parent.glob("sharedindex.*"):
            shutil.copy2(shared, copy.index_file.parent)
        with suppress(FileNotFoundError):
            shutil.copy2(repository.index_file, copy.index_file)
        inside.disarm()
        inside.run("update-index", "-q", "--unmerged", "--refresh", accept=(0, 1))
        return copy

    def _copy_files(self, git: Git, own: OwnFiles, more: set[str]) -> None:
        """Copying, not checking out, keeps line endings and filtered files exactly as they are."""
        listing = git.run(
            *("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"),
            *("--", *own.pathspecs(git.directory)),
        )
        paths = [path for path in sorted(more.union(fields(listing))) if not path.endswith("/")]
        # What the index lists under a directory that is now a file or a link is gone.
        real = {""}
        for parent in sorted({parent for path in paths for parent in ancestors(path)}):
            original = git.directory / parent
            if os.path.dirname(parent) in real and original.is_dir() and not original.is_symlink():
                real.add(parent)
                (self.root / parent).mkdir()
        for path in paths:
            if os.path.dirname(path) in real:
                with suppress(FileNotFoundError):
                    _copy(f"{git.directory}/{path}", f"{self.root}/{path}", own)


def _leads_to_its_run(link: Path) -> bool:
    """Another run may have the directory by now. One without a status may be just starting."""
    with suppress(Refusal):
        return bool(read_stored(link)["run_id"] == link.name)
    return link.exists()


def _copy(source: str, target: str, own: OwnFiles) -> None:
    info = os.lstat(source)
    if own.includes(info):
        return
    if stat.S_ISDIR(info.st_mode):
        # A submodule, which stays empty as in any new worktree.
        os.makedirs(target, exist_ok=True)
    elif stat.S_ISREG(info.st_mode) and info.st_size <= _SMALL_FILE_BYTES:
        # For a source file, copy2's checks cost more than the copy.
        with open(source, "rb", 0) as original, open(target, "wb", _SMALL_FILE_BYTES) as copy:
            copy.write(original.read())
            copy.flush()
            os.chmod(copy.fileno(), stat.S_IMODE(info.st_mode))
            os.utime(copy.fileno(), ns=(info.st_atime_ns, info.st_mtime_ns))
    else:
        shutil.copy2(source, target, follow_symlinks=False)
