import json
import os
import shutil
import signal

import pytest

from claude_runner import Run
from tests import stand_in as cli
from tests.harness import COMMAND, files, stored, until, verdict, warnings

pytestmark = pytest.mark.portable

FILL = 'head -c 2000000 /dev/zero > "$CLAUDE_RUNS_DIR/filler" 2>/dev/null'


@pytest.fixture
def on_a_small_disk(box, unshare):
    """Run with the run root on 1 MB of tmpfs. Gives the launcher's status and the waiter's."""

    def run(*options):
        box.runs.mkdir()
        script = f'mount -t tmpfs -o size=1m small {box.runs}; "$@"; {box.runs}/*/monitor.sh --json'
        command = (COMMAND, "run", "--json", "--prompt", "go", *options)
        done = box.call(*unshare, "sh", "-c", script, "sh", *command)
        launcher, waiter = map(json.loads, done.stdout.splitlines())
        assert verdict(launcher) == verdict(waiter)
        assert done.returncode == waiter["exit_code"]
        return waiter

    return run


@pytest.mark.parametrize("full_before_the_result", [True, False])
def test_a_full_disk_never_gives_a_cut_answer_as_finished(
    box, on_a_small_disk, full_before_the_result
):
    steps = [FILL, cli.result("x" * 100_000)]
    box.stand_in(*steps if full_before_the_result else reversed(steps))
    assert verdict(on_a_small_disk()) == ("failed", "storage_error", 1)


def test_a_status_too_large_for_the_disk_still_gives_one_verdict(box, on_a_small_disk):
    box.stand_in(cli.result(structured_output="x" * 100_000), FILL)
    assert verdict(on_a_small_disk()) == ("failed", "storage_error", 1)


def test_deadlines_fire_on_a_full_disk(box, on_a_small_disk):
    box.stand_in(cli.said("so far"), FILL, cli.HANG)
    status = on_a_small_disk("--timeout", "1", "--heartbeat", "0.1")
    assert (status["state"], status["result"]) == ("timed-out", "so far")
    assert "storage" in warnings(status)


@pytest.mark.parametrize(("rest", "exit_code"), [(cli.result(), 1), (cli.HANG, 124)])
def test_a_run_directory_removed_mid_run(box, rest, exit_code):
    go, run = box.signal_file("go"), box.root / "run"
    box.stand_in(cli.await_file(go), rest)
    launcher = box.spawn(COMMAND, "run", "--prompt", "go", "--run-dir", run, "--timeout", "5")
    until(lambda: (run / "status.json").exists() and stored(run)["pid"])
    waiter = box.spawn(run / "monitor.sh")
    until(lambda: any(it.pid == waiter.pid and it.num_threads() > 1 for it in box.processes()))
    run.rename(box.root / "doomed")
    shutil.rmtree(box.root / "doomed")
    go.write_text("go")
    assert (launcher.wait(30), waiter.wait(30)) == (exit_code, 1)
    assert box.processes() == []


@pytest.mark.parametrize("killed", [False, True])
def test_a_new_run_in_a_removed_directory_is_left_alone(box, killed):
    go, run = box.signal_file("go"), box.root / "run"
    box.stand_in(f"echo $$ > {box.root}/ready", cli.await_file(go), cli.result("old"))
    old = box.spawn(COMMAND, "run", "--prompt", "go", "--run-dir", run, "--verify", "true")
    box.await_pid("ready")
    attached = Run(run)
    supervisor = attached.status()["supervisor_pid"]
    shutil.rmtree(run.rename(box.root / "doomed"))
    box.stand_in(cli.result("new"))
    box.run("go", "--run-dir", run)
    before = files(run)
    os.kill(supervisor, signal.SIGKILL) if killed else go.write_text("go")
    assert (old.wait(30), files(run)) == (1, before)
    assert attached.status()["reason"] == "storage_error"


def test_a_read_only_config_directory_is_named(box, unshare):
    config = box.home / ".claude"
    config.mkdir()
    script = f'mount -t tmpfs -o ro none {config}; exec "$@"'
    status = box.reply(
        *unshare, "sh", "-ec", script, "sh", COMMAND, "run", "--json", "--prompt", "go"
    )
    assert (status["state"], status["resumable"]) == ("finished", False)
    assert str(config) in warnings(status)["config_dir_read_only"]


def test_the_workers_umask_is_the_callers(box):
    box.stand_in("umask > seen", cli.result())
    box.run(umask=0o027)
    assert (box.workspace / "seen").read_text() == "0027\n"
