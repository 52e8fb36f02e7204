"""Waiting for runs to end, asleep on their locks."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from claude_runner.runs import locks
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.status import is_live, read_status

# Only for a lock that we cannot sleep on: another host's, or one more than we have descriptors for.
_POLL_SECONDS = 1.0

# flock has no timeout and a library may not use signals, so a thread sleeps on each lock.
# Waiters share it, or every wait that timed out would leave one behind.
_sleepers: dict[Path, list[threading.Event]] = {}
_sleepers_guard = threading.Lock()


def _sleep_on(lock: Path) -> None:
    with suppress(OSError):
        locks.await_release(lock)
    with _sleepers_guard:
        for wake in _sleepers.pop(lock):
            wake.set()


def _wake_on_release(lock: Path, wake: threading.Event) -> bool:
    with _sleepers_guard:
        if lock not in _sleepers:
            if len(_sleepers) >= os.sysconf("SC_OPEN_MAX") // 2:
                return False
            threading.Thread(target=_sleep_on, args=(lock,), daemon=True).start()
            _sleepers[lock] = []
        if wake not in _sleepers[lock]:
            _sleepers[lock].append(wake)
    return True


def _has_ended(directory: RunDirectory) -> bool:
    try:
        return not is_live(read_status(directory.path))
    except Refusal:
        return True


def as_they_end(runs: Sequence[RunDirectory], timeout: float) -> Iterator[RunDirectory]:
    """Each run once it has ended or vanished, until all have or `timeout` seconds have passed."""
    deadline = time.monotonic() + timeout
    wake = threading.Event()
    pending = list(runs)
    try:
        while True:
            wake.clear()
            longest = threading.TIMEOUT_MAX
            for run in tuple(pending):
                if wake in _sleepers.get(run.lock, ()):
                    continue
                held = locks.is_held(run.lock)
                if _has_ended(run):
                    pending.remove(run)
                    yield run
                elif not (held and _wake_on_release(run.lock, wake)):
                    longest = _POLL_SECONDS
            remaining = deadline - time.monotonic()
            if not pending or remaining <= 0:
                return
            wake.wait(min(remaining, longest))
    finally:
        with _sleepers_guard:
            for waiters in _sleepers.values():
                with suppress(ValueError):
                    waiters.remove(wake)
