"""Finding and ending the processes that a run started, and no others.

psutil checks a process's identity before each signal, so a reused pid is never hit. It is imported
late because a run that leaves nothing behind does not need it.
"""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from claude_runner.runs.files import Json
from claude_runner.supervisor import platform

if TYPE_CHECKING:
    from psutil import Process

# A process in uninterruptible sleep, or of another user, must not hold the verdict for ever.
_KILL_SECONDS = 10


def mark(status: Json) -> tuple[str, str]:
    """A variable that every process of the run inherits. A nested run adds its own."""
    return "CLAUDE_RUNS_MARK_" + re.sub(r"\W", "_", status["run_id"]), status["run_dir"]


def family(pid: int) -> set[Process]:
    import psutil

    with suppress(psutil.Error, OSError):
        if not platform.sees_own_pids():
            return set()
        head = psutil.Process(pid)
        return {head, *head.children(recursive=True)}
    return set()


class ProcessTree:
    def __init__(self, status: Json, *, adopt: bool) -> None:
        self._mark = mark(status)
        self._adopts = adopt and platform.adopt_orphans()
        self._is_ancestor = adopt
        self._known: set[Process] = set()
        # A shell that ran `exec` may have left us children, such as the `tee` in `2> >(tee log)`.
        inherited = family(os.getpid()) if self._adopts and platform.has_children() else set()
        self._bystanders = {process for process in inherited if process.pid != os.getpid()}
        self._spared: set[Process] = set()
        self.survivors: list[int] = []
        self.is_blind = False

    def remember(self) -> None:
        """Without adoption, note descendants while they still are such."""
        if not self._adopts:
            self._known = {it for it in self._known if it.is_running()} | family(os.getpid())

    def spare_all_but(self, pid: int | None) -> None:
        """From now on leave alone every present member, but `pid` and its descendants."""
        self._spared |= self.members() - (family(pid) if pid else set())

    def spare_nothing(self) -> None:
        self._spared = set()

    def members(self) -> set[Process]:
        if self._adopts and not platform.has_children():
            return set()
        # We are always in our own family, unless a sandbox hides the process table.
        self.is_blind = not (descendants := family(os.getpid()))
        if self._adopts or self.is_blind:
            found = descendants
        else:
            found = _with_descendants({*self._marked(), *self._known})
        found -= _with_descendants(self._spared | self._bystanders)
        members = {process for process in found if self._is_live_member(process)}
        if not self._adopts:
            self._known |= members
        return members

    def end(self, grace: float, pause: Callable[[float], object] = time.sleep) -> int:
        """TERM, `grace` seconds, then KILL until none is left. Returns how many there were."""
        began = time.monotonic()
        told: set[Process] = set()
        interval = 0.002
        # A scan misses a process that forks and exits during it, so look twice.
        while members := self.members() or self.members():
            waited = time.monotonic() - began
            if waited > grace + _KILL_SECONDS:
                self.survivors = sorted(process.pid for process in members)
                break
            if told and waited >= grace:
                _send(members, signal.SIGKILL)
                told |= members
            elif members.isdisjoint(told):
                # While a process that was told still lives, newcomers may be its clean-up.
                _send(members, signal.SIGTERM, signal.SIGCONT)
                told |= members
            pause(min(interval, max(0.002, grace - waited)))
            interval = min(2 * interval, 0.05)
        return len(told)

    def _marked(self) -> Iterable[Process]:
        import psutil

        name, value = self._mark
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get(name) == value:
                    yield process

    def _is_live_member(self, process: Process) -> bool:
        import psutil

        try:
            # Our own session holds our git commands, or the caller's processes; never Claude's.
            ours = os.getsid(process.pid) == os.getsid(0) and self._is_ancestor
            dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        except (psutil.Error, OSError):
            return False
        return not (ours or dead or process.pid == os.getpid())


def _with_descendants(processes: set[Process]) -> set[Process]:
    import psutil

    found: set[Process] = set()
    for process in sorted(processes, key=lambda process: process.pid):
        if process not in found:
            with suppress(psutil.Error):
                found |= {*process.children(recursive=True), process}
    return found


def _send(processes: set[Process], *signals: signal.Signals) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            for number in signals:
                process.send_signal(number)
