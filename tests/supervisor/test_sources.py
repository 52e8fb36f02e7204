"""Each source of progress, and each thing that only looks like one, through a whole run."""

from pathlib import Path

import psutil
import pytest

from tests import stand_in as cli
from tests.harness import COMMAND, stored, until, verdict

pytestmark = pytest.mark.portable

LIMITS = ("--stall-timeout", "1.5", "--busy-timeout", "1.5", "--timeout", "40")
SUBAGENT = '"$PROJECT/$SESSION/subagents/agent-a1.jsonl"'
SUBAGENTS = 'mkdir -p "$PROJECT/$SESSION/subagents"'
SPIN = "timeout 4 sh -c 'while :; do :; done'"


def for_a_while(step):
    return cli.repeat(step, 20)


def for_ever(step):
    return cli.repeat(step, 300)


@pytest.mark.parametrize(
    "steps",
    [
        [for_a_while(cli.delta("x"))],
        [for_a_while(cli.SAVE_SESSION)],
        [SUBAGENTS, for_a_while(f"{cli.emit(cli.called())} >> {SUBAGENT}")],
        [for_a_while("echo $i > greeting.txt")],
        [for_a_while("echo $i > untracked")],
        ["git init -q nested", for_a_while("echo $i > nested/file")],
        [cli.called(), SPIN, cli.returned()],
        [
            *(cli.INIT | {"mcp_servers": [{}]}, cli.task_started()),
            cli.called(name="mcp__index__build") | {"parent_tool_use_id": "t0"},
            *(SPIN.replace("timeout", "timeout --foreground"), cli.task_ended()),
        ],
    ],
    ids=["stream", "transcript", "subagent", "tracked", "untracked", "nested", "cpu", "mcp"],
)
def test_progress(box, steps):
    box.stand_in(*steps, cli.result())
    assert box.run("go", *LIMITS)["state"] == "finished"


NOISE = [
    cli.emit(cli.PING),
    cli.emit(cli.REQUESTING),
    cli.emit({"type": "tool_progress", "heartbeat": True}),
    cli.emit({"type": "unheard_of"}),
    "echo noise >&2",
    "echo $i > ignored",
    "touch greeting.txt",
    """mkdir -p "$PROJECT"; echo '{"type":"api-request-blob","message":{}}' >> "$TRANSCRIPT\"""",
]


@pytest.mark.parametrize(
    ("steps", "options", "awaited"),
    [
        ([for_ever("; ".join(NOISE))], (), "the model"),
        ([for_ever(cli.system("api_retry", error_status=529))], (), "API retry (529)"),
        ([cli.called(command="make"), for_ever("true")], (), "Bash: make"),
        (["for i in 1 2 3 4 5 6 7 8; do " + SPIN + "; done"], (), "Claude itself"),
        ([f"(setsid {SPIN.replace('4', '60')} &)", cli.called(), cli.HANG], (), "Bash"),
        ([for_ever("echo $i > greeting.txt")], ("--read-only",), "Claude itself"),
        ([cli.HANG], ("--run-root", "runs", "--heartbeat", "0.1"), "Claude itself"),
        ([f"timeout 30 yes '{cli.line(cli.PING)}' | head -c 100000000", cli.HANG], (), "Claude"),
    ],
    ids=["noise", "retries", "polling", "no tool", "daemon", "read-only", "own files", "flood"],
)
def test_no_progress(box, steps, options, awaited):
    (box.workspace / ".gitignore").write_text("ignored\n")
    box.stand_in(*steps)
    status = box.run("go", *LIMITS, *options)
    assert verdict(status) == ("stalled", "inactivity", 124)
    assert f"waiting on {awaited}" in status["message"]


@pytest.mark.parametrize(
    "steps",
    [
        [cli.task_started(), cli.task_ended()],
        [SUBAGENTS, f"{cli.emit(cli.said('the report', stop_reason='end_turn'))} > {SUBAGENT}"],
    ],
    ids=["stream", "transcript"],
)
def test_an_unread_report_is_saved_and_ends_the_run(box, steps):
    box.stand_in(*steps, cli.HANG)
    status = box.run("go", "--report-timeout", "0.5")
    assert verdict(status) == ("stalled", "report_pending", 124)
    assert Path(status["run_dir"], "child-reports/a1.md").read_text() == "the report"


def test_a_report_may_wait_for_a_long_tool_call(box):
    box.stand_in(
        *(cli.task_started(), cli.called(), cli.task_ended(), "sleep 1.5"),
        *(f"{cli.emit(cli.returned())}; {cli.emit(cli.REQUESTING)}", cli.result()),
    )
    assert box.run("go", "--report-timeout", "0.7")["state"] == "finished"


def test_a_paused_run_fires_no_deadline(box):
    go = box.signal_file("go")
    box.stand_in(cli.await_file(go), cli.result())
    run = box.start("go", "--stall-timeout", "2.5", "--timeout", "3")
    supervisor = psutil.Process(until(lambda: stored(run)["pid"] and stored(run)["supervisor_pid"]))
    supervisor.suspend()
    assert box.call(run / "monitor.sh", "--timeout", "4").returncode == 75
    before = stored(run)["updated_at"]
    supervisor.resume()
    go.write_text("go")
    status = box.wait(run)
    assert (status["state"], status["updated_at"] > before) == ("finished", True)


def test_a_stopped_worker_is_stalled_and_still_gets_its_term(box):
    box.stand_in(f"trap 'touch {box.root}/termed; exit' TERM", "kill -STOP $$", cli.HANG)
    assert box.run("go", "--stall-timeout", "1")["state"] == "stalled"
    assert (box.root / "termed").exists()


def test_without_watches_the_outcome_is_the_same(box, unshare):
    box.stand_in(cli.repeat(cli.delta("x"), 15), cli.HANG)
    script = 'echo 0 > /proc/sys/user/max_inotify_instances; exec "$@"'
    command = (COMMAND, "run", "--json", "--prompt", "go", "--stall-timeout", "1.5")
    status = box.reply(*unshare, "sh", "-ec", script, "sh", *command)
    assert (status["state"], status["result"]) == ("stalled", "x" * 15)


@pytest.mark.parametrize("limit", [20, 24, 30])
def test_with_few_descriptors_the_outcome_is_the_same(box, limit):
    box.stand_in(cli.said("so far"), box.daemon("daemon"), cli.HANG)
    done = box.shell(f"ulimit -n {limit}; claude-runner run --prompt go --stall-timeout 2")
    assert (done.returncode, done.stdout) == (124, "so far")
    assert box.processes() == []
