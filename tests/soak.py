"""Many runs, each with a random signal at a random moment: `python -m tests.soak --runs 1000`."""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests import stand_in as cli
from tests.harness import COMMAND, Box, stored, until

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
TARGETS = ("launcher", "group", "keeper", "supervisor", "worker")
ANSWER = "the whole answer"
SETTLE_SECONDS = 20


class Report(NamedTuple):
    runs: int
    delivered: int
    endings: dict
    faults: dict


def soak(box, runs, seed):
    box.stand_in(
        *(cli.SAVE_SESSION, cli.INIT, "(setsid sleep 60 &)", "echo $$ > greeting.txt"),
        *(
            cli.repeat(cli.delta("part "), 4, 0.02),
            f"touch {box.root}/answered",
            cli.result(ANSWER),
        ),
    )
    # It records any signal that can be caught, and KILL shows as its death.
    traps = f"trap 'touch {box.root}/signalled' INT TERM HUP CONT; while :; do sleep 1; done"
    bystander = box.spawn("sh", "-c", traps, env={"HOME": "/"})
    began = time.monotonic()
    box.run()
    span = time.monotonic() - began
    chance, endings, faults, delivered = random.Random(seed), Counter(), Counter(), 0
    try:
        for _ in range(runs):
            moment = chance.uniform(0, span)
            detached = chance.random() < 0.3
            trial = _Trial(box, chance.choice(TARGETS), detached)
            delivered += trial.strike(moment, chance.choice(SIGNALS))
            faults.update(trial.faults())
            endings[trial.ending] += 1
        if bystander.poll() is not None or (box.root / "signalled").exists():
            faults["bystanders signalled"] += 1
    finally:
        os.killpg(bystander.pid, signal.SIGKILL)
    return Report(endings.total(), delivered, dict(endings), dict(faults))


class _Trial:
    def __init__(self, box, target, detached):
        self.box, self.target, self.run = box, target, box.root / "run"
        self.ending, self.unreadable = "never began", False
        shutil.rmtree(self.run, ignore_errors=True)
        (box.root / "answered").unlink(missing_ok=True)
        options = ("--prompt", "go", "--run-dir", self.run, "--term-grace", "1")
        self.launcher = box.spawn(COMMAND, "run", *options, *["--detach"] * detached)

    def status(self):
        try:
            return stored(self.run)
        except FileNotFoundError:
            return {}
        except json.JSONDecodeError:
            self.unreadable = True
            return {}

    def strike(self, moment, number):
        """Whether the signal reached a live process."""
        deadline = time.monotonic() + moment
        while time.monotonic() < deadline:
            self.status()
            time.sleep(0.001)
        with suppress(psutil.Error, ProcessLookupError):
            if self.target in ("launcher", "group"):
                if self.launcher.poll() is not None:
                    return False
                (os.killpg if self.target == "group" else os.kill)(self.launcher.pid, number)
                return True
            field = "pid" if self.target == "worker" else "supervisor_pid"
            status = until(lambda: (it := self.status()) and (it[field] or it["ended_at"]) and it)
            process = psutil.Process(status[field])
            process = process.parent() if self.target == "keeper" else process
            if process.environ().get("HOME") == str(self.box.home):
                process.send_signal(number)
                return True
        return False

    def faults(self):
        try:
            self.launcher.wait(SETTLE_SECONDS)
            if self.status():
                waited = self.box.call(self.run / "monitor.sh", timeout=SETTLE_SECONDS)
                yield from self._wrong_verdicts(self.status(), waited.returncode)
        except subprocess.TimeoutExpired:
            yield "waiters left hanging"
        if self.unreadable:
            yield "unreadable status.json"
        # The keeper and supervisor exit just after the verdict; nothing else may be left by then.
        ours = self.box.processes()
        if any(map(_is_workers, ours)) or not _all_exit(self.box):
            yield "survivors"
            self.box.end_processes()

    def _wrong_verdicts(self, status, exit_code):
        self.ending = f"{status['state']} {status['reason'] or ''}".strip()
        if status["state"] in ("starting", "running"):
            yield "stuck running"
        elif exit_code != status["exit_code"]:
            yield "wrong exit code"
        if status["state"] == "finished":
            answered = (self.box.root / "answered").exists()
            if not answered or (self.run / "final.md").read_text() != ANSWER:
                yield "false finished"


def _is_workers(process):
    with suppress(psutil.Error):
        return process.name() == "sleep" or process.name().startswith("stand-in")
    return False


def _all_exit(box):
    with suppress(AssertionError):
        return until(lambda: not box.processes(), SETTLE_SECONDS)
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        box = Box(Path(root).resolve(), "http://127.0.0.1:1", Path(os.devnull))
        report = soak(box, arguments.runs, arguments.seed)
    print(json.dumps(report._asdict(), indent=2))
    sys.exit(bool(report.faults))


if __name__ == "__main__":
    main()
