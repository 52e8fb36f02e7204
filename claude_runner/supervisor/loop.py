"""The supervisor's one place of sleep, and everything that can wake it."""

import os
import selectors
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import IO

from claude_runner.runs.directory import RunDirectory
from claude_runner.supervisor import platform
from claude_runner.supervisor.clock import Clock

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Watches are only hints: they run out, and NFS sends none. The tick alone keeps a run right.
_WATCHED_TICKS = (1.0, 3.0)
_UNWATCHED_TICK = 0.2
# A short run is over before a watch would have paid for its import.
_EARLY_TICK = 0.05
_EARLY_SECONDS = 1.0
_SPARE_DESCRIPTORS = 16


def on_ending_signals(handle: Callable[[int], object]) -> None:
    """The launcher blocks these before there is a run, so none is missed before this call."""
    for number in ENDING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, frame: handle(received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (*ENDING_SIGNALS, signal.SIGCHLD))


class Loop:
    def __init__(self, directory: RunDirectory, lifeline: int) -> None:
        self.clock = Clock()
        self.signal: int | None = None
        self.keeper_gone = False
        self._directory = directory
        self._watched: bool | None = None
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._selector = selectors.DefaultSelector()
        alarm, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        self.read(alarm, lambda rings: None)
        self.read(lifeline, self._hear_keeper)
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.signal(signal.SIGCONT, lambda number, frame: self.clock.note_pause())
        on_ending_signals(self._hear_signal)

    def spawn(
        self,
        arguments: list[str],
        directory: str,
        environment: Mapping[str, str],
        streams: tuple[IO[bytes] | int, IO[bytes] | int, IO[bytes] | int],
    ) -> subprocess.Popen[bytes]:
        stdin, stdout, stderr = streams
        child = subprocess.Popen(
            arguments,
            cwd=directory,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self._children[child.pid] = child
        return child

    def read(self, descriptor: int, receive: Callable[[bytes], object]) -> None:
        """Pass on what arrives, and an empty piece at the end."""
        self._selector.register(descriptor, selectors.EVENT_READ, receive)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b"\0")

    def sleep(self, until: float, quiet_since: float) -> None:
        """Sleep until that time on the clock, a wake-up or the next tick."""
        timeout = max(0.0, min(until - self.clock.now, self._tick(self.clock.now - quiet_since)))
        for key, _ in self._selector.select(timeout):
            piece = b""
            # A PTY ends with an error where a pipe ends with nothing.
            with suppress(OSError):
                piece = os.read(key.fd, 65536)
            if not piece:
                self._selector.unregister(key.fd)
            key.data(piece)
        self.clock.advance(timeout)

    def reap(self, *, orphans_too: bool) -> None:
        """Waiting for any child would steal the status of a git command in another thread."""
        for pid in (-1,) if orphans_too else tuple(self._children):
            with suppress(ChildProcessError):
                while (exited := os.waitpid(pid, os.WNOHANG))[0]:
                    if child := self._children.pop(exited[0], None):
                        child.returncode = os.waitstatus_to_exitcode(exited[1])

    def has_children(self) -> bool:
        return bool(self._children)

    def signal_children(self, number: int) -> None:
        """Each leads a group, and since we have not reaped it, its pid is still its own."""
        for pid in self._children:
            with suppress(OSError):
                os.killpg(pid, number)

    def _tick(self, quiet: float) -> float:
        if self.clock.now < _EARLY_SECONDS:
            return _EARLY_TICK
        if self._watched is None:
            self._watched = self._watch()
        shortest, longest = _WATCHED_TICKS
        return min(max(shortest, quiet / 2), longest) if self._watched else _UNWATCHED_TICK

    def _watch(self) -> bool:
        if platform.is_forced():
            return False
        try:
            from claude_runner.runs.watching import watch_files

            with ExitStack() as spares:
                # A watch must not take the descriptors that git and status.json will need.
                for _ in range(_SPARE_DESCRIPTORS):
                    spares.callback(os.close, os.dup(self._bell))
                watch_files([self._directory.events, self._directory.stop_request], self.wake)
        except (OSError, RuntimeError):
            return False
        return True

    def _hear_signal(self, number: int) -> None:
        self.signal = self.signal or number

    def _hear_keeper(self, signals: bytes) -> None:
        if signals:
            self._hear_signal(signals[0])
        else:
            self.keeper_gone = True
