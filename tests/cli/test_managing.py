"""wait, list, logs, status and --help."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from claude_runner import __version__
from claude_runner.cli.main import COMMANDS
from claude_runner.testing.replies import say, use
from tests import stand_in as cli
from tests.harness import COMMAND, SHELL_ALLOWED, stored, until

COLOUR = r"\x1b\[[\d;]*3\dm"


@pytest.fixture
def three(box):
    """A live run, which ends when told, then a finished and a failed one."""
    box.stand_in(cli.said("early"), cli.await_file(box.root / "go"), cli.said("late"), cli.result())
    live = box.start("go", "--name", "slow one")
    box.stand_in(cli.result())
    finished = box.run("go", "--workspace", box.home)
    box.stand_in("exit 1")
    return live, Path(finished["run_dir"]), Path(box.run()["run_dir"])


def test_wait_on_many(box, three):
    live, finished, failed = three
    first = box.cli("wait", live, "--any", finished.name[:-2], "--json")
    assert (first.returncode, json.loads(first.stdout)["result"]) == (0, "done")
    unfinished = box.cli("wait", *three, "--timeout", "0.1")
    assert (unfinished.returncode, unfinished.stdout.count("\n")) == (75, 3)
    (box.root / "go").write_text("go")
    everything = box.cli("wait", *three, "--json")
    assert everything.returncode == 1
    assert {json.loads(it)["run_dir"] for it in everything.stdout.splitlines()} == set(
        map(str, three)
    )
    assert "several runs" in box.refusal("wait", failed.name[:4])


def test_list_filters_and_passes_over_what_is_not_a_run(box, three):
    live, finished, failed = three
    for name, content in (("empty", ""), ("list", "[]"), ("foreign", '{"state":"running"}')):
        (box.runs / name).mkdir()
        (box.runs / name / "status.json").write_text(content)
    (box.runs / "pipe").mkdir()
    os.mkfifo(box.runs / "pipe/status.json")
    (box.runs / "file").touch()

    def listed(*options):
        return [line.split("\t")[0] for line in box.cli("list", *options).stdout.splitlines()]

    assert listed() == [live.name, failed.name, finished.name]
    assert listed("--state", "failed", "--state", "running") == [live.name, failed.name]
    assert listed("--workspace", box.home) == [finished.name]
    assert box.cli("prune", "--older-than", "0").stdout.count("removed") == 2
    assert {it.name for it in box.runs.iterdir()} == {
        live.name,
        "empty",
        "list",
        "foreign",
        "pipe",
        "file",
    }


def test_list_on_a_terminal(box, three):
    assert re.search(COLOUR + "finished", box.on_a_terminal("list"))
    narrow = box.on_a_terminal("list", env={"NO_COLOR": "1", "COLUMNS": 50})
    assert not re.search(COLOUR, narrow)
    lines = re.sub(r"\x1b\[[\d;]*m", "", narrow).splitlines()
    assert max(map(len, lines)) <= 50
    assert [line.split()[:2] for line in lines[2:]] == [
        [three[2].name, "failed"],
        [three[1].name, "finished"],
    ]


def test_list_watch_reports_each_change(box, three):
    until(lambda: stored(three[0])["pid"])
    watcher = box.spawn(COMMAND, "list", "--watch", "--json", stdout=subprocess.PIPE)
    assert len(json.loads(watcher.stdout.readline())) == 3
    (box.root / "go").write_text("go")
    while (changed := json.loads(watcher.stdout.readline()))[0]["state"] != "finished":
        pass
    assert [it["name"] for it in changed] == ["slow one"]


def test_logs_follow_ends_with_the_run(box, three):
    follower = box.spawn(COMMAND, "logs", three[0], "--follow", stdout=subprocess.PIPE, text=True)
    assert follower.stdout.readline() == "claude  early\n"
    (box.root / "go").write_text("go")
    assert [line.split()[:2] for line in follower.stdout] == [
        ["claude", "late"],
        ["result", "success"],
        ["status", "finished"],
    ]


def test_logs_of_a_run_and_of_its_session(box, api):
    prompt = api.script("list it", use("Bash", command="ls nothing"), say("Not\nthere."))
    status = box.run(prompt, *SHELL_ALLOWED)
    story = box.cli("logs", status["run_id"]).stdout
    assert re.match(
        r"tool    Bash: ls nothing\nerror   .*No such file.*\nclaude  Not\n {8}there", story
    )
    tail = box.cli("logs", "--session", status["session_id"], "--tail", "4", "--json").stdout
    entries = [json.loads(line) for line in tail.splitlines()]
    assert [it["kind"] for it in entries] == ["user", "tool", "error", "claude"]
    assert entries[0]["text"] == prompt


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(box, command):
    assert f"example:\n  claude-runner {command}" in box.cli(command, "--help").stdout


def test_version(box):
    assert box.cli("--version").stdout == f"claude-runner {__version__}\n"


def test_native_windows_is_sent_to_wsl(box):
    script = "import sys; from claude_runner.cli.main import main; sys.platform = 'win32'; main()"
    done = box.call(Path(COMMAND).with_name("python"), "-c", script)
    assert (done.returncode, done.stderr.count("\n"), "WSL" in done.stderr) == (2, 1, True)
