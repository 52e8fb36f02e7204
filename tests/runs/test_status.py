import json
import shutil
import time
from pathlib import Path

import pytest

from claude_runner import Refusal, Run
from claude_runner.runs.status import read_status, timestamp
from tests import stand_in as cli
from tests.harness import stored

FORMAT_1 = Path(__file__).parent.parent / "fixtures/format-1"


def rewrite(run, **fields):
    (run / "status.json").write_text(json.dumps(stored(run) | fields))


@pytest.fixture
def old_run(box):
    return shutil.copytree(FORMAT_1, box.runs / stored(FORMAT_1)["run_id"])


def test_a_run_of_format_1_opens_whole(box, old_run):
    assert read_status(old_run).items() >= (stored(FORMAT_1) | {"run_dir": str(old_run)}).items()
    waited = json.loads(box.cli("wait", old_run.name, "--json").stdout)
    assert (waited["state"], waited["result"]) == ("finished", "The greeting is fixed.")
    assert Path(old_run, waited["children"][0]["report"]).read_text() == "It says Helo."
    assert [it["run_id"] for it in json.loads(box.cli("list", "--json").stdout)] == [old_run.name]
    assert "claude  The greeting is fixed." in box.cli("logs", old_run).stdout
    assert list(Run(old_run).events())[-1]["type"] == "result"
    box.git("apply", old_run / "workspace.diff")
    assert box.cli("prune", "--older-than", "0").stdout == f"removed {old_run}\n"


def test_a_run_of_format_1_continues_with_its_options(box, old_run):
    record = json.loads((old_run / "run.json").read_text())
    record["config_path"] = str(box.home / ".claude")
    (old_run / "run.json").write_text(json.dumps(record))
    fix = "echo Hello > greeting.txt"
    claude = box.stand_in(cli.SAVE_SESSION, fix, 'echo "$*" > ../seen', cli.result())
    box.call(claude, "--session-id", stored(old_run)["session_id"])
    moved = ("--workspace", ".", "--run-root", box.runs, "--claude-bin", claude)
    assert box.run("go", "--continue-run", old_run, *moved, mode="resume")["state"] == "finished"
    assert "--allowed-tools Bash,Agent,Edit,Write" in (box.root / "seen").read_text()


def test_a_later_format_is_refused_not_misread(old_run):
    rewrite(old_run, format=2)
    with pytest.raises(Refusal, match="upgrade"):
        Run(old_run)


def test_after_a_reboot_a_reused_pid_is_not_a_live_run(box, old_run):
    box.stand_in(cli.result())
    run = Path(box.run()["run_dir"])
    rewrite(run, state="running", health="active", ended_at=None, supervisor_pid=1, pid=1)
    assert [
        it["run_dir"] for it in json.loads(box.cli("list", "--state", "lost", "--json").stdout)
    ] == [str(run)]
    assert box.cli("wait", run).returncode == 71
    assert stored(run)["state"] == "lost"


@pytest.mark.parametrize(("silent_for", "state"), [(10, "running"), (1000, "lost")])
def test_from_another_host_the_heartbeat_decides(old_run, silent_for, state):
    beat = timestamp(time.time() - silent_for)
    rewrite(old_run, state="running", ended_at=None, host="elsewhere", updated_at=beat)
    assert Run(old_run).status()["state"] == state
    assert stored(old_run)["state"] == "running"
