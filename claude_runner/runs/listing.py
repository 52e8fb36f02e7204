"""Finding runs under a run root."""

import os
from contextlib import suppress
from pathlib import Path

from claude_runner.runs.directory import STATUS_FILE
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, some_of
from claude_runner.runs.options import default_of
from claude_runner.runs.status import is_live, read_status


def run_root(given: str | os.PathLike[str] | None) -> Path:
    return Path(os.path.realpath(given or default_of("run_root")))


def _directories(root: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(root) as entries:
            return [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Refusal(f"--run-root: cannot read {root}: {error.strerror}") from None


class Listing:
    """The runs under a root. What is not a run is passed over."""

    def __init__(
        self, root: Path, states: list[str] | None = None, workspace: str | None = None
    ) -> None:
        self._root, self._states, self._workspace = root, states, workspace
        self._ended: dict[str, Json] = {}

    def read(self) -> list[Json]:
        """Live runs first, then the newest. An ended run is read only once."""
        runs = []
        for entry in _directories(self._root):
            with suppress(Refusal, OSError):
                runs.append(self._ended.get(entry.path) or read_status(entry.path))
        self._ended = {status["run_dir"]: status for status in runs if status["ended_at"]}
        wanted = filter(self._is_wanted, runs)
        return sorted(wanted, key=lambda it: (is_live(it), it["started_at"]), reverse=True)

    def _is_wanted(self, status: Json) -> bool:
        if self._states and status["state"] not in self._states:
            return False
        places = (status["workspace"], status["source_workspace"])
        within = self._workspace and self._workspace.rstrip("/") + "/"
        return not within or any(f"{place}/".startswith(within) for place in places)


def find_run(reference: str | os.PathLike[str], root: str | os.PathLike[str] | None) -> Path:
    """The directory that a path, a run id or a unique prefix of one stands for."""
    name = os.fspath(reference)
    if not name:
        raise Refusal("the run's name is empty")
    if "/" in name or os.path.exists(os.path.join(name, STATUS_FILE)):
        return Path(os.path.realpath(name))
    home = run_root(root)
    if os.path.exists(home / name / STATUS_FILE):
        return home / name
    matches = sorted(entry.name for entry in _directories(home) if entry.name.startswith(name))
    if len(matches) > 1:
        raise Refusal(f"{name} fits several runs: {some_of(matches)}")
    if not matches:
        raise Refusal(f"no run {name} in {home}; give its directory, or --run-root")
    return home / matches[0]
