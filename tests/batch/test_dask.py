"""A real scheduler and two real workers, on loopback."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from distributed import Client

from tests.harness import COMMAND, stored, until

DASK = Path(COMMAND).with_name("dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def scheduler(box):
    file = box.root / "scheduler.json"
    files = ("--scheduler-file", file, "--pid-file", box.signal_file("scheduler.pid"))
    box.spawn(DASK, "scheduler", *LOOPBACK, "--port", "0", *files)
    return json.loads(
        until(lambda: file.exists() and file.read_text().endswith("}") and file.read_text(), 60)
    )["address"]


def start_workers(box, scheduler, count, wrapper=()):
    command = (*wrapper, DASK, "worker", scheduler, *LOOPBACK, "--no-nanny", "--nthreads", "2")
    workers = [
        box.spawn(*command, env={"ANTHROPIC_API_KEY": "the-workers-own"}) for _ in range(count)
    ]
    with Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=60)
    return workers


def test_a_worker_killed_mid_task(box, batch, scheduler):
    task = f"echo $ANTHROPIC_API_KEY >> {box.root}/keys; {batch.blocked()}"
    batch.write(**dict.fromkeys("abcdef", task))
    assert "no workers" in box.refusal(*batch.arguments, "--scheduler", scheduler)
    victim, _ = start_workers(box, scheduler, 2)
    process = batch.spawn("--scheduler", scheduler, "--jobs", "4", "--json", stdout=subprocess.PIPE)
    until(lambda: len(batch.started()) == 4)
    psutil.Process(victim.pid).kill()
    victim.wait(30)
    batch.unblock()
    assert json.loads(process.communicate(timeout=60)[0])["counts"] == {"finished": 6}
    assert [stored(batch.directory / name)["state"] for name in "abcdef"] == ["finished"] * 6
    assert batch.started() == list("abcdef")
    assert set((box.root / "keys").read_text().split()) == {"the-workers-own"}


@pytest.mark.parametrize("loss", ["worker", "scheduler", "worker, then Ctrl-C"])
def test_a_cluster_that_dies_leaves_true_statuses_and_the_rest_for_later(
    box, batch, scheduler, loss
):
    batch.write(a=batch.blocked(), b="true")
    (worker,) = start_workers(box, scheduler, 1)
    process = batch.spawn("--scheduler", scheduler, "--jobs", "1", "--json", stdout=subprocess.PIPE)
    until(batch.started)
    victim = box.await_pid("scheduler.pid") if loss == "scheduler" else worker.pid
    os.kill(victim, signal.SIGKILL)
    interrupted = loss.endswith("Ctrl-C")
    process.send_signal(signal.SIGINT) if interrupted else batch.unblock()
    counts = json.loads(process.communicate(timeout=90)[0])["counts"]
    assert counts == {"interrupted" if interrupted else "finished": 1, "not-started": 1}
    assert batch.started() == ["a"]


def test_a_worker_that_cannot_see_the_batch_directory(box, batch, scheduler, unshare):
    batch.write(a="true")
    batch.directory.mkdir()
    hide = (*unshare, "sh", "-ec", f'mount -t tmpfs none {batch.directory}; exec "$@"', "sh")
    start_workers(box, scheduler, 1, hide)
    assert f"cannot see {batch.directory};" in box.refusal(
        *batch.arguments, "--scheduler", scheduler
    )
    assert batch.started() == []
