"""Feeding tasks to an executor, a few at a time, until all have ended or the batch must halt."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

from claude_runner.batch.execution import BOOKKEEPING, Outcome, recorded, run_task, stop_task
from claude_runner.batch.tasks import Task
from claude_runner.runs.errors import Refusal
from claude_runner.runs.verdicts import LIVE_STATES, SIGN_IN_FAILURES


class Batch:
    def __init__(
        self, tasks: list[Task], directory: Path, jobs: int, most_usd: float | None
    ) -> None:
        self.tasks, self.directory = tasks, directory
        self.outcomes: dict[str, Outcome] = {}
        self.states: Counter[str] = Counter()
        self.cost = 0.0
        # Why no more tasks start, once that is so.
        self.halted: str | None = None
        self.interrupted_by: int | None = None
        self.permit = directory / BOOKKEEPING / f"permit-{os.urandom(6).hex()}"
        self._jobs, self._most_usd = jobs, most_usd
        # Threads are made on demand, and runs left by a killed batch may outnumber the jobs.
        self.local = ThreadPoolExecutor(len(tasks))
        self._executor: Executor = self.local
        self._attempted_before: set[str] = set()
        self._in_flight: dict[Future[Outcome], Task] = {}
        self._news: SimpleQueue[Future[Outcome] | None] = SimpleQueue()

    @property
    def running(self) -> int:
        return len(self._in_flight)

    @contextmanager
    def permitting(self) -> Iterator[None]:
        try:
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
            self.permit.parent.mkdir(0o700, exist_ok=True)
            self.permit.touch()
        except OSError as error:
            raise Refusal(
                f"--batch-dir: cannot write to {self.directory}: {error.strerror}"
            ) from None
        try:
            yield
        finally:
            self.permit.unlink(missing_ok=True)

    def interrupt(self, signal_number: int) -> None:
        """Safe in a signal handler."""
        self.interrupted_by = self.interrupted_by or signal_number
        self._news.put(None)

    def give_up_on_workers(self, why: str) -> None:
        """Safe from any thread."""
        self._halt(why)
        self._news.put(None)

    def run(self, executor: Executor) -> Iterator[Outcome | None]:
        """Each task's outcome as it is known, and None whenever more tasks have started."""
        self._executor = executor
        live: deque[Task] = deque()
        waiting: deque[Task] = deque()
        for task in self.tasks:
            if not (outcome := recorded(task, self.directory)):
                waiting.append(task)
                if os.path.exists(self.directory / task.id):
                    self._attempted_before.add(task.id)
            elif outcome.state in LIVE_STATES:
                live.append(task)
            else:
                yield self._note(outcome)
        # Runs that a killed batch left behind use up jobs too, and a halt must not abandon them.
        for task in live:
            self._submit(task)
        while True:
            while waiting and self.running < self._jobs and not self._must_halt():
                self._submit(waiting.popleft())
            yield None
            if not self._in_flight:
                break
            if not (future := self._news.get()):
                self._wind_down()
            elif future in self._in_flight:
                yield self._collect(future)
        for task in waiting:
            self._note(Outcome(task.id, "not-started", None, self.halted))

    def _submit(self, task: Task) -> None:
        future: Future[Outcome] = Future()
        try:
            future = self._executor.submit(run_task, task, self.directory, self.permit)
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)
        self._in_flight[future] = task
        future.add_done_callback(self._news.put)

    def _collect(self, future: Future[Outcome]) -> Outcome | None:
        try:
            outcome = future.result()
        except Exception as error:
            if self._executor is self.local:
                raise
            self.give_up_on_workers(f"The workers failed ({error!r}).")
            return None
        task = self._in_flight.pop(future)
        # A retry that fails preflight costs nothing, and its trouble may be its own.
        excused = task.id in self._attempted_before and not recorded(task, self.directory)
        if outcome.reason in (*SIGN_IN_FAILURES, "rate_limited") and not excused:
            self._halt(f"Task {task.id} failed as {outcome.reason}, and so would the rest.")
        return self._note(outcome)

    def _must_halt(self) -> bool:
        if self.interrupted_by:
            self._halt("The batch was interrupted.")
        elif self._most_usd and self.cost >= self._most_usd:
            self._halt(f"The batch has spent ${self.cost:.4f}, which reaches --max-total-usd.")
        return bool(self.halted)

    def _halt(self, why: str) -> None:
        self.halted = self.halted or why
        self.permit.unlink(missing_ok=True)

    def _wind_down(self) -> None:
        self._must_halt()
        tasks = list(self._in_flight.values())
        for task in tasks if self.interrupted_by else ():
            stop_task(task, self.directory)
        if self._executor is not self.local:
            # The cluster may never answer. Without the permit, a call only waits for its run.
            self._executor, self._in_flight = self.local, {}
            for task in tasks:
                self._submit(task)

    def _note(self, outcome: Outcome) -> Outcome:
        self.outcomes[outcome.id] = outcome
        self.states[outcome.state] += 1
        self.cost = round(self.cost + (outcome.cost_usd or 0), 10)
        return outcome
