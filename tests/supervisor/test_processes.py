"""Whoever is signalled, the run gets a true status and leaves no process."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from claude_runner.testing.replies import say, together, use
from tests import stand_in as cli
from tests.harness import COMMAND, PORTABLE, SHELL_ALLOWED, is_alive, stored, until, verdict
from tests.soak import soak

pytestmark = pytest.mark.portable


@pytest.fixture
def working(box):
    box.stand_in(
        *(cli.SAVE_SESSION, "echo changed > greeting.txt", box.daemon("daemon")),
        *(cli.stream("message_start"), cli.delta("half an ans"), f"echo $$ > {box.root}/ready"),
        cli.HANG,
    )
    return box


def launch(box, **how):
    run = box.root / "run"
    launcher = box.spawn(COMMAND, "run", "--prompt", "go", "--run-dir", run, **how)
    box.await_pid("ready")
    return launcher, run


def assert_nothing_lost(box, run):
    status = box.wait(run)
    assert stored(run)["state"] == status["state"]
    assert (status["result"], status["final_is_partial"]) == ("half an ans", True)
    assert "+changed" in (run / "workspace.diff").read_text()
    assert not is_alive(box.await_pid("daemon"))
    assert not is_alive(box.await_pid("ready"))
    assert box.resume(status, "go", "--claude-bin", box.stand_in(cli.result()))["exit_code"] == 0
    return status


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("target", ["launcher", "group", "keeper", "supervisor"])
def test_a_signal_to_any_of_our_processes(working, target, number):
    if target == "keeper":
        launcher, run = None, working.start()
        working.await_pid("ready")
    else:
        launcher, run = launch(working)
    supervisor = psutil.Process(stored(run)["supervisor_pid"])
    pid = supervisor.pid if target == "supervisor" else supervisor.ppid()
    (os.killpg if target == "group" else os.kill)(pid, number)
    expected = ("interrupted", "signal", 128 + number)
    if number == signal.SIGKILL and target != "keeper":
        lost = target == "supervisor"
        expected = ("lost", "supervisor_died", 71) if lost else ("interrupted", "caller_gone", 143)
    assert verdict(assert_nothing_lost(working, run)) == expected
    if launcher:
        assert launcher.wait(30) == (-9 if expected[1] == "caller_gone" else expected[2])


def test_an_ignored_hangup_stays_ignored(working):
    launcher, run = launch(working, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    launcher.send_signal(signal.SIGHUP)
    launcher.terminate()
    assert (launcher.wait(30), stored(run)["exit_code"]) == (143, 143)


def test_a_detached_run_outlives_its_callers_group_and_holds_none_of_its_pipes(working):
    script = f"{COMMAND} run --detach --prompt go 3>&1; kill -9 0"
    done = working.call("sh", "-c", script, start_new_session=True)
    working.await_pid("ready")
    run = Path(done.stdout.strip())
    assert working.cli("wait", run, "--timeout", "0.2").returncode == 75
    assert working.cli("stop", run).returncode == 0
    assert verdict(assert_nothing_lost(working, run)) == ("interrupted", "stopped", 143)


def kill_keeper_and_supervisor(run):
    supervisor = psutil.Process(stored(run)["supervisor_pid"])
    pair = (supervisor.parent(), supervisor)
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for process in pair:
            action(process)


def test_stop_keeps_the_answer_that_came_after_a_run_was_lost(box):
    go = box.signal_file("go")
    box.stand_in(f"echo $$ > {box.root}/ready", cli.await_file(go), cli.result("late"))
    run = box.start()
    worker = box.await_pid("ready")
    kill_keeper_and_supervisor(run)
    assert box.wait(run)["result"] == ""
    go.write_text("go")
    until(lambda: not is_alive(worker))
    assert json.loads(box.cli("stop", run, "--json").stdout)["result"] == "late"


def test_a_supervisor_killed_during_verify_leaves_claudes_answer_and_diff(box):
    box.stand_in("touch made", cli.result())
    run = box.start("go", "--verify", f"touch by-verify; echo $$ > {box.root}/ready; sleep 60")
    box.await_pid("ready")
    os.kill(stored(run)["supervisor_pid"], signal.SIGKILL)
    status = box.wait(run)
    assert (status["state"], status["changed_files"]) == ("lost", ["made"])
    assert (status["result"], status["final_is_partial"]) == ("done", False)


def test_waiting_on_more_runs_than_there_are_descriptors(box):
    box.stand_in(cli.HANG)
    runs = " ".join(str(box.start()) for _ in range(14))
    done = box.shell(f"ulimit -n 14; claude-runner wait {runs} --timeout 1.5")
    assert (done.returncode, done.stdout.count("storage_error"), done.stderr) == (75, 0, "")


def test_both_killed_is_lost_and_stop_sweeps_only_the_runs_own(working):
    bystander = working.spawn("sleep", "100")
    run = working.start()
    worker = working.await_pid("ready")
    waiter = working.spawn(run / "monitor.sh")
    kill_keeper_and_supervisor(run)
    assert waiter.wait(30) == 71
    assert verdict(stored(run)) == ("lost", "supervisor_died", 71)
    assert "background feature" in stored(run)["message"]
    assert (run / "final.md").read_text() == "half an ans"
    assert "claude-runner stop" in working.refusal("resume", "--continue-run", run, "--prompt", "x")
    assert is_alive(worker)
    assert working.cli("stop", run).returncode == 0
    assert [process.pid for process in working.processes()] == [bystander.pid]
    again = working.resume(stored(run), "go", "--claude-bin", working.stand_in(cli.result()))
    assert again["state"] == "finished"


def test_a_sandbox_that_kills_everything_when_the_command_ends(working, unshare):
    script = f"{COMMAND} run --detach --prompt go; {cli.await_file(working.root / 'ready')}"
    done = working.call(*unshare, "--pid", "--fork", "--mount-proc", "sh", "-c", script)
    assert verdict(working.wait(done.stdout.strip())) == ("lost", "supervisor_died", 71)


@pytest.mark.parametrize("hide", ["true", "mount -t tmpfs none /proc"])
def test_launched_where_the_process_table_is_foreign_or_missing(box, unshare, hide):
    box.stand_in(f"trap 'echo ended >> {box.root}/order; exit' TERM", "sleep 60 & wait")
    run = f"{COMMAND} run --prompt go --run-dir ../run --timeout 2"
    script = f"{hide}; {run}; echo returned >> {box.root}/order"
    box.call(*unshare, "--pid", "--fork", "sh", "-c", script)
    assert (box.root / "order").read_text() == "ended\nreturned\n"
    status = stored(box.root / "run")
    assert (status["state"], status["warnings"][0]["code"]) == ("timed-out", "processes_unseen")


def test_wait_status_and_stop_from_a_sandbox_that_hides_pids(working, unshare):
    run = working.start()
    working.await_pid("ready")
    hidden = (*unshare, "--pid", "--fork", "--mount-proc", COMMAND)
    assert working.call(*hidden, "wait", run, "--timeout", "0.1").returncode == 75
    assert json.loads(working.call(*hidden, "status", run, "--json").stdout)["health"] == "active"
    assert working.call(*hidden, "stop", run).returncode == 0
    assert assert_nothing_lost(working, run)["reason"] == "stopped"


@pytest.mark.parametrize("ending", ["deadline", "finished"])
def test_stubborn_processes_all_end(box, ending):
    launchers = {"setsid": "setsid", "nohup": "nohup", "stubborn": "trap '' TERM; setsid"}
    if not PORTABLE:
        launchers["bare"] = "env -i /usr/bin/setsid"
    box.stand_in(
        *(box.daemon(name, launcher) for name, launcher in launchers.items()),
        f"sleep 100 & echo $! > {box.root}/holds-stdout",
        *([cli.result()] if ending == "finished" else ["trap '' TERM", cli.HANG]),
    )
    status = box.run("go", "--timeout", "4", "--term-grace", "0.3")
    assert (status["reason"] or status["state"]) == ending
    assert not any(is_alive(box.await_pid(name)) for name in (*launchers, "holds-stdout"))


def test_a_child_with_a_cleared_environment_ends_too(box):
    box.stand_in(f"env -i /bin/sleep 100 & echo $! > {box.root}/ready; wait")
    box.cli("stop", (box.start(), box.await_pid("ready"))[0])
    assert not is_alive(box.await_pid("ready"))


def test_a_killed_cli_leaves_no_tool_or_mcp_server(box, api):
    server = {"command": "sh", "args": ["-c", f"echo $$ > {box.root}/server; exec sleep 100"]}
    flags = ("--", "--mcp-config", json.dumps({"mcpServers": {"mute": server}}))
    tool = use("Bash", command=f"echo $$ > {box.root}/tool; sleep 100")
    prompt = api.script("work", together(say("Starting."), tool))
    run = box.start(prompt, *SHELL_ALLOWED, *flags, env={"MCP_TIMEOUT": "500"})
    pids = [box.await_pid("tool"), box.await_pid("server")]
    os.kill(stored(run)["pid"], signal.SIGKILL)
    status = box.wait(run)
    assert (status["reason"], status["result"]) == ("worker_exit", "Starting.")
    assert not any(map(is_alive, pids))


def test_children_that_the_launcher_inherited_are_bystanders(working):
    run = working.root / "run"
    theirs = f"setsid sleep 100 & echo $! > {working.root}/theirs"
    script = f"{theirs}; exec {COMMAND} run --prompt go --run-dir {run}"
    launcher = working.spawn("sh", "-c", script)
    working.await_pid("ready")
    os.kill(stored(run)["supervisor_pid"], signal.SIGKILL)
    assert launcher.wait(30) == 71
    assert [process.pid for process in working.processes()] == [working.await_pid("theirs")]


def test_closed_standard_streams(box):
    box.stand_in(cli.result())
    assert box.shell("claude-runner run --prompt go --run-dir ../run <&- >&- 2>&-").returncode == 0
    assert (box.root / "run/final.md").read_text() == "done"
    assert (box.root / "run/.lock").read_text() == ""


def test_streams_that_nobody_reads_or_closes(box):
    box.stand_in(cli.said("x" * 200_000), cli.HANG)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    assert os.write(writer, bytes(1 << 20)) < 1 << 20
    os.set_blocking(writer, True)
    run = box.root / "run"
    options = ("--prompt", "go", "--run-dir", run, "--stall-timeout", "1")
    launcher = box.spawn(
        COMMAND, "run", *options, stdin=subprocess.PIPE, stdout=writer, stderr=writer
    )
    until((run / "status.json").exists)
    assert box.wait(run)["state"] == "stalled"
    os.close(reader)
    os.close(writer)
    assert launcher.wait(30) == 124


def test_ending_a_waiter_never_touches_the_run(working):
    run = working.start()
    waiter = working.spawn(run / "monitor.sh")
    until(lambda: psutil.Process(waiter.pid).num_threads() > 1)
    os.killpg(waiter.pid, signal.SIGINT)
    assert waiter.wait(30) == 130
    assert working.cli("wait", run, "--timeout", "0").returncode == 75


def test_a_slice_of_the_soak(box):
    report = soak(box, runs=40, seed=1)
    assert (report.faults, report.runs) == ({}, 40)
