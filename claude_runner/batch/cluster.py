"""A Dask cluster as the batch's executor. Tasks carry options only, never our environment."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

from claude_runner.batch.scheduling import Batch
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import some_of

_CONNECT_SECONDS = 10
# Long enough for Dask to restart a worker that died.
_WORKERLESS_SECONDS = 10


@contextmanager
def dask_executor(address: str, batch: Batch) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        advice = "reinstall from the same path or git URL with the [dask] extra"
        raise Refusal(f"--scheduler needs dask.distributed; {advice}") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Refusal(f"--scheduler: cannot reach {address}: {error}") from None
    with client:
        _check_workers(client.run(_inspector(), _shared_paths(batch)), batch)
        done = threading.Event()
        threading.Thread(target=_watch, args=(client.nthreads, batch, done), daemon=True).start()
        try:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        finally:
            done.set()


def _watch(workers: Callable[[], object], batch: Batch, done: threading.Event) -> None:
    """Dask holds a task for ever while it has no worker to give it to."""
    seen_at = time.monotonic()
    while time.monotonic() < seen_at + _WORKERLESS_SECONDS:
        if done.wait(1):
            return
        with suppress(Exception):
            if workers():
                seen_at = time.monotonic()
    batch.give_up_on_workers("The cluster has no workers left.")


def _shared_paths(batch: Batch) -> list[str]:
    # The permit is new, so a directory that merely has the same path does not pass.
    workspaces = {task.options["workspace"] for task in batch.tasks}
    return [str(batch.permit), *sorted(filter(os.path.exists, workspaces))]


def _inspector() -> Callable[[list[str]], list[str] | None]:
    # Dask sends a nested function by value, so it also runs on a worker without this package.
    def unseen(paths: list[str]) -> list[str] | None:
        import importlib.util
        import os

        if not importlib.util.find_spec("claude_runner"):
            return None
        return [path for path in paths if not os.path.exists(path)]

    return unseen


def _check_workers(answers: dict[str, list[str] | None], batch: Batch) -> None:
    if not answers:
        raise Refusal("--scheduler: the cluster has no workers")
    for worker, unseen in answers.items():
        if unseen is None:
            raise Refusal(f"worker {worker} does not have claude-runner installed")
        if unseen:
            names = [str(batch.directory) if it == str(batch.permit) else it for it in unseen]
            advice = "the batch directory and workspaces must be on a shared filesystem"
            raise Refusal(f"worker {worker} cannot see {some_of(names)}; {advice}")
