"""Running git so that it takes no lock, runs nothing that a repository configures, and ends."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from claude_runner.runs.files import one_line

# Git is hung once it has used no CPU between two checks; size alone never makes it so.
_HANG_CHECK_SECONDS = 3
_LONGEST_SECONDS = 900
_TRIES = 20

# A caller inside a git hook has these set, and they would point us at its repository.
_REPOSITORY_VARIABLES = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|PREFIX|OBJECT_DIRECTORY|DIFF_OPTS"
    r"|ALTERNATE_OBJECT_DIRECTORIES|\w+_PATHSPECS)"
)
_NO_PROGRAMS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull}
_OUR_OWN_USE = {
    "protocol.allow": "never",
    "core.splitIndex": "false",
    "index.sparse": "false",
    "core.untrackedCache": "false",
    "core.ignoreStat": "false",
    "core.trustctime": "true",
    "core.safecrlf": "false",
    "core.fsync": "none",
    "core.compression": "0",
    "core.looseCompression": "0",
    "pack.compression": "0",
}
_PROGRAM_KEYS = r"^(filter\..*\.(clean|smudge|process)|diff\.(external|.*\.(command|textconv)))$"
# Git has no value that turns an external diff off, so an ordinary one takes its place.
_PLAIN_DIFF = """sh -c 'diff -u -L "a/$1" -L "b/$1" "$2" "$5"; exit 0' diff"""


class GitError(Exception):
    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class Repository(NamedTuple):
    root: Path
    index_file: Path
    common_dir: Path


def zero_ended(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _config_variables(config: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """Variables that add `config` to whatever `environment` already tells git."""
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(config)), "GIT_OPTIONAL_LOCKS": "0"}
    for number, (key, value) in enumerate(config.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


class Git:
    def __init__(self, directory: Path, cancelled: threading.Event | None = None) -> None:
        self.directory = directory
        self.cancelled = cancelled or threading.Event()
        self.variables: dict[str, str] = {}
        self.config = dict(_NO_PROGRAMS)
        self.filters: set[str] = set()
        self._inherited = {
            name: value
            for name, value in os.environ.items()
            if not _REPOSITORY_VARIABLES.fullmatch(name)
        }

    def locate(self) -> Repository:
        asked = ("--show-toplevel", "--git-path", "index", "--git-common-dir")
        # Every answer is absolute, which tells a separator from a newline inside a path.
        output = os.fsdecode(self.run("rev-parse", "--path-format=absolute", *asked))
        paths = re.split(r"\n(?=/)", output.removesuffix("\n"))
        if len(paths) != len(Repository._fields) or not output.startswith("/"):
            raise GitError("git 2.31 or later is needed")
        return Repository(*map(Path, paths))

    def disarm(self, *scope: str) -> None:
        """Override each filter and diff program that the configuration names right now."""
        asked = ("-z", "--includes", "--name-only", "--get-regexp", _PROGRAM_KEYS)
        for key in fields(self.run("config", *scope, *asked, accept=(0, 1))):
            section = key.rpartition(".")[0]
            if key.startswith("filter."):
                self.filters.add(section.removeprefix("filter."))
                self.config |= {key: "", f"{section}.required": "false"}
            else:
                self.config[key] = "cat" if key.endswith(".textconv") else _PLAIN_DIFF

    def commit_of(self, reference: str) -> str | None:
        asked = ("--verify", "--quiet", "--end-of-options", f"{reference}^{{commit}}")
        return self.run("rev-parse", *asked, accept=(0, 1)).decode().strip() or None

    def run(
        self,
        *arguments: str,
        feed: bytes | None = None,
        into: IO[bytes] | None = None,
        index: Path | None = None,
        accept: tuple[int, ...] = (0,),
    ) -> bytes:
        environment = {
            **self._inherited,
            **_config_variables(self.config | _OUR_OWN_USE, self._inherited),
            **self.variables,
            **({"GIT_INDEX_FILE": str(index)} if index else {}),
            "GIT_NO_LAZY_FETCH": "1",
            "LC_ALL": "C",
        }
        for _ in range(_TRIES):
            process = self._start(arguments, environment, feed is not None, into)
            output, complaint = self._finish(process, feed)
            # Git maps files into memory, and dies of this signal when one shrinks under it.
            if process.returncode != -signal.SIGBUS:
                break
            if index:
                Path(f"{index}.lock").unlink(missing_ok=True)
        if process.returncode not in accept:
            stderr = os.fsdecode(complaint)
            raise GitError(one_line(stderr, 300) or f"git exited with {process.returncode}", stderr)
        return output or b""

    def _start(
        self,
        arguments: Iterable[str],
        environment: dict[str, str],
        fed: bool,
        into: IO[bytes] | None,
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *arguments],
                cwd=self.directory,
                env=environment,
                stdin=subprocess.PIPE if fed else subprocess.DEVNULL,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=0,
            )
        except OSError as error:
            raise GitError(f"cannot run git: {error}") from None

    def _finish(self, process: subprocess.Popen[bytes], feed: bytes | None) -> tuple[bytes, bytes]:
        # communicate(timeout=) polls for the exit, which costs a millisecond on every call.
        done = threading.Event()
        verdict: list[str] = []
        threading.Thread(target=self._guard, args=(process.pid, done, verdict), daemon=True).start()
        try:
            streams = process.communicate(feed)
        finally:
            done.set()
        if verdict:
            raise GitError(verdict[0])
        return streams

    def _guard(self, pid: int, done: threading.Event, verdict: list[str]) -> None:
        began = checked = time.monotonic()
        used = None
        while not done.wait(0.1):
            now = time.monotonic()
            hung = False
            if now - checked >= _HANG_CHECK_SECONDS:
                before, used, checked = used, _cpu_seconds(pid), now
                hung = used == before or now - began > _LONGEST_SECONDS
            if hung or self.cancelled.is_set():
                verdict.append("git hung" if hung else "git was cut short")
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                return


def harmless_git(
    directory: Path, environment: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Variables that turn the repository's programs off for Claude's git, and its filters' names.

    The user's own filters stay on, since without LFS's git would report changes that are none.
    """
    git = Git(directory)
    with suppress(GitError):
        git.disarm("--local")
    return _config_variables(git.config, environment), sorted(git.filters)


def checkouts_of(directory: Path) -> list[Path]:
    """The root of the directory's checkout, and of the main one if that is a linked worktree."""
    if not (root := repository_root(directory)):
        return []
    with suppress(GitError):
        if not (root / ".git").is_dir():
            return [root, Git(root).locate().common_dir.parent]
    return [root]


def repository_root(directory: Path) -> Path | None:
    """A cheap guess, for where asking git once per directory would cost too much."""
    return next((it for it in (directory, *directory.parents) if (it / ".git").exists()), None)


def _cpu_seconds(pid: int) -> float:
    import psutil

    try:
        git = psutil.Process(pid)
        family = (git, *git.children(recursive=True))
        return sum(sum(process.cpu_times()[:2]) for process in family)
    except psutil.Error:
        return 0.0
