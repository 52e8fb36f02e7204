"""Running one task at most once, however often and from wherever it is asked for.

An executor may repeat a call (Dask does, when a worker dies), and two batches may run at once. So
a task's lock guards the decision to launch, the run is detached from whoever launched it, and a
repeat waits for the run that is there.
"""

import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.api import Run, start_detached
from claude_runner.batch.tasks import Task
from claude_runner.runs import locks
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.status import is_live, read_status

# Ids cannot start with a dot.
BOOKKEEPING = ".batch"
_REPORTED = ("state", "reason", "message", "exit_code", "cost_usd", "elapsed_seconds", "run_dir")


class Outcome(NamedTuple):
    id: str
    # A run's state, or `not-started`, `refused` or `changed`.
    state: str
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    cost_usd: float | None = None
    elapsed_seconds: float | None = None
    run_dir: str | None = None

    @classmethod
    def of(cls, task: Task, status: Json) -> "Outcome":
        return cls(task.id, *(status[name] for name in _REPORTED))


def recorded(task: Task, batch_dir: Path) -> Outcome | None:
    """What has become of the task, or None if its prompt was never sent and nothing is about to."""
    directory = RunDirectory(batch_dir / task.id)
    try:
        status = read_status(directory.path)
        # The status first: once that is terminal, the mark can no longer appear.
        if not is_live(status) and not directory.prompt_sent.exists():
            return None
        record = directory.read_record()
    except Refusal as refusal:
        if not directory.prompt_sent.exists():
            return None
        return Outcome(task.id, "refused", None, str(refusal))
    outcome = Outcome.of(task, status)
    if (record.get("batch") or {}).get("fingerprint") == task.fingerprint:
        return outcome
    workspace = record["options"]["workspace"]
    where = f" in another workspace, {workspace}" * (workspace != task.options["workspace"])
    message = (
        f"The task has changed since it ran{where} ({status['state']}); a new id runs it anew."
    )
    return outcome._replace(state="changed", reason=None, message=message, exit_code=None)


def run_task(task: Task, batch_dir: Path, permit: Path) -> Outcome:
    """`permit` exists for as long as the batch wants tasks started."""
    try:
        with _deciding(task, batch_dir) as lock:
            if not recorded(task, batch_dir):
                if not permit.exists():
                    return Outcome(task.id, "not-started")
                _launch(task, batch_dir, lock)
        run = Run(batch_dir / task.id)
        while True:
            with suppress(TimeoutError):
                status = run.wait()
                return recorded(task, batch_dir) or Outcome.of(task, status)
    except (Refusal, OSError) as error:
        return Outcome(task.id, "refused", None, str(error))


def stop_task(task: Task, batch_dir: Path) -> None:
    with suppress(Refusal), _deciding(task, batch_dir):
        Run(batch_dir / task.id).request_stop()


def _deciding(task: Task, batch_dir: Path) -> AbstractContextManager[int]:
    return locks.holding(batch_dir / BOOKKEEPING / f"{task.id}.lock")


def _launch(task: Task, batch_dir: Path, lock: int) -> None:
    directory = RunDirectory(batch_dir / task.id)
    # An earlier attempt of ours makes way. Anything else there is refused as a used directory.
    with suppress(Refusal):
        if directory.read_record().get("batch"):
            shutil.rmtree(directory.path)
    request = {
        "mode": "run",
        "options": {**task.options, "run_dir": str(directory.path)},
        "batch": {"dir": str(batch_dir), "id": task.id, "fingerprint": task.fingerprint},
    }
    start_detached(request, holding=[lock])
