import json
import shlex
import shutil
from pathlib import Path

import pytest

from claude_runner.testing.api import texts
from claude_runner.testing.replies import hang
from tests import stand_in as cli
from tests.harness import stored, until

pytestmark = pytest.mark.portable


def command_of(status):
    return shlex.split(Path(status["run_dir"], "command.txt").read_text())


def test_one_run_at_a_time_holds_a_session_and_a_fork_branches(box, api):
    first = box.run("the start")
    again = ("resume", "--prompt", api.script("hold", hang("hm")), "--detach", "--quiet")
    script = shlex.join(["claude-runner", *again, "--continue-run", first["run_dir"]])
    racers = box.shell(f"for i in 1 2 3 4; do {script} --run-root ../root$i & done; wait")
    (winner,) = racers.stdout.splitlines()
    assert racers.stderr.count("--fork") == 3
    assert winner in box.refusal(*again, "--session", first["session_id"])
    fork = box.resume(first, api.script("branch", api.unscripted), "--fork")
    assert fork["session_id"] != first["session_id"]
    assert (fork["state"], fork["resumable"]) == ("finished", True)
    assert box.cli("stop", winner).returncode == 0
    box.resume(fork, api.script("more", api.unscripted))
    asked = [text for message in api.requests[-1]["messages"] for text in texts(message)]
    assert {"the start", "branch"} <= {text.strip() for text in asked}


def test_a_session_is_free_the_moment_the_status_is_terminal(box):
    box.stand_in(cli.SAVE_SESSION, cli.result())
    run = box.start()
    until(lambda: stored(run)["ended_at"])
    assert box.resume(stored(run))["state"] == "finished"


def test_what_a_continuation_inherits(box):
    config = box.root / "config"
    first = box.run(
        *("go", "--name", "first", "--model", "opus", "--allowed-tools", "Read", "--no-tools"),
        *("--timeout", "1.5h", "--run-root", "../elsewhere", "--run-dir-file", "../pointer"),
        *("--", "--bare"),
        env={"CLAUDE_CONFIG_DIR": config, "CLAUDE_STALL_TIMEOUT_SECONDS": "77"},
    )
    options = ("--allowed-tools", "Grep", "--tools", "Grep", "--", "--no-chrome")
    second = box.resume(first, "go on", *options, cwd="/", env={"CLAUDE_BIN": None})
    assert second["state"] == "finished"
    assert Path(second["run_dir"]).parent == box.root / "elsewhere"
    assert (box.root / "pointer").read_text() == first["run_dir"] + "\n"
    assert " ".join(command_of(second)).endswith(
        f"--resume {first['session_id']} --model opus --tools Grep --allowed-tools Grep "
        "--permission-mode auto --bare --no-chrome"
    )
    record = json.loads(Path(second["run_dir"], "run.json").read_text())["options"]
    assert (record["timeout"], record["stall_timeout"], record["name"]) == (5400, 77, None)


def test_no_saved_session_is_never_a_silent_fresh_start(box):
    unsaved = box.run("go", "--no-session-persistence")
    stub = """mkdir -p "$PROJECT"; echo '{"type":"api-request-route"}' > "$TRANSCRIPT\""""
    box.stand_in(stub, cli.HANG)
    killed_early = box.run("go", "--timeout", "1")
    assert "start a new run" in killed_early["message"]
    for status in (unsaved, killed_early):
        assert status["resumable"] is False
        assert "no session" in box.refusal(
            "resume", "--continue-run", status["run_id"], "--prompt", "x"
        )


def test_a_dry_run_sends_nothing_and_grants_nothing(box, api):
    review = box.run(mode="review")
    requests = len(api.requests)
    dry = box.resume(review, "go", "--dry-run", "--no-read-only")
    assert (dry["state"], dry["exit_code"], len(api.requests)) == ("dry-run", 0, requests)
    assert "--restricted" not in command_of(dry)
    assert "--restricted" in command_of(
        box.run("go", "--session", dry["session_id"], mode="resume")
    )


def test_a_flag_that_claude_rejects_does_not_stick_to_the_session(box):
    session = ("--session", box.run()["session_id"])
    assert box.run("go", *session, "--", "--typo", mode="resume")["reason"] == "worker_exit"
    assert box.run("go", *session, mode="resume")["state"] == "finished"


def test_a_session_inherits_nothing_from_another_run_in_its_old_directory(box):
    review = box.run("go", "--run-dir", "../run", mode="review")
    shutil.rmtree(review["run_dir"])
    box.run("go", "--run-dir", "../run", "--permission-mode", "acceptEdits")
    again = box.run("go", "--session", review["session_id"], mode="resume")
    assert (again["parent_run"], "--restricted" in command_of(again)) == (None, True)


def test_a_slash_command_that_says_nothing_has_finished(box):
    assert box.resume(box.run(), "/compact")["state"] == "finished"
