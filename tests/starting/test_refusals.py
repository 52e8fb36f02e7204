"""Bad input exits 2 with one line that names the cause, and leaves no run."""

import shlex

import pytest

from claude_runner.runs.prompt import PROMPT_LIMIT
from tests import stand_in as cli


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "name a command"),
        ("ran", "no command 'ran'"),
        ("run", "exactly one of --prompt"),
        ("run --prompt a --prompt-file greeting.txt", "exactly one of --prompt"),
        ("run --prompt ' '", "prompt is empty"),
        ("run --prompt -", "prompt is empty"),
        ("run --prompt --detach", "--prompt: expected one argument"),
        ("run --prompt-file missing", "No such file"),
        ("run --prompt-file /dev/zero", "10 MiB"),
        ("run --prompt '\udcff'", "not UTF-8"),
        ("run fix it", "the task goes in --prompt"),
        ("run --prompt a --bare", "go after --"),
        ("run --prompt a --workspace 'no\nwhere'", "no\\nwhere is not a directory"),
        ("run --prompt a --workspace ''", "--workspace: the value is empty"),
        ("run --prompt a --run-dir .", "is not empty"),
        ("run --prompt a --run-dir greeting.txt", "--run-dir"),
        ("run --prompt a --run-root greeting.txt/runs", "--run-root"),
        ("run --prompt a --run-dir-file no/such/place", "--run-dir-file"),
        ("run --prompt a --run-dir-file .git", "not a regular file"),
        ("run --prompt-file greeting.txt --run-dir-file greeting.txt", "same file"),
        ("run --prompt a --timeout soon", "--timeout: expected seconds"),
        ("run --prompt a --timeout -1", "--timeout: expected seconds"),
        ("run --prompt a --heartbeat 0", "more than 0"),
        ("run --prompt a --max-turns 0", "--max-turns"),
        ("run --prompt a --max-budget-usd nan", "--max-budget-usd"),
        ("run --prompt a --json-schema {", "not JSON"),
        ("run --prompt a --permission-mode yolo", "one of auto"),
        ("run --prompt a --tools Read --no-tools", "contradict"),
        ("run --prompt a --read-only --write-scope x", "contradict"),
        ("run --prompt a --write-scope 'src/**'", "not a pattern"),
        ("run --prompt a --write-scope x --permission-mode acceptEdits -- --bare", "hooks off"),
        ("run --prompt a --step-mode on --no-session-persistence", "--step-mode"),
        ("run --prompt a --worktree --workspace ../home", "not in a git repository"),
        ("run --prompt a -- --output-format=text", "use --json"),
        ("run --prompt a -- --resume x", "resume --session"),
        ("run --prompt a -- -pc", "resume --session"),
        ("run --prompt a -- --bg", "use --detach"),
        ("run --prompt a -- --bare stray", "would join the prompt"),
        ("review --base nope", "not a commit"),
        ("review --base=--output=x", "not a commit"),
        ("review --permission-mode acceptEdits", "--no-read-only"),
        ("review --permission-mode auto", "--no-read-only"),
        ("review --tools Read,Edit", "--no-read-only"),
        ("review -- --dangerously-skip-permissions", "--no-read-only"),
        ("review -- --allowedTools Bash", "use --allowed-tools"),
        ("review -- --mcp-config x.json", "--no-read-only"),
        ("""review -- --settings '{"hooks":{}}'""", "hooks"),
        ("""review -- --settings '{"permissions":{"allow":["Bash"]}}'""", "allow"),
        ("""review -- --agents '{"a":{"permissionMode":"acceptEdits"}}'""", "permissionMode"),
        ("resume --prompt a", "exactly one of --continue-run"),
        ("resume --prompt a --session 11111111-1111-4111-8111-111111111111", "no session"),
        ("resume --prompt a --session ../x", "not a session id"),
        ("resume --prompt a --continue-run nope", "no run nope"),
        ("wait ./", "is not a run"),
        ("logs", "exactly one of RUN"),
        ("list --state asleep", "one of starting"),
        ("prune", "--older-than"),
    ],
)
def test_refusal(box, command, cause):
    assert cause in box.refusal(*shlex.split(command))
    assert not box.runs.exists()
    assert box.git("status", "--short") == ""


def test_a_bad_default_in_the_environment_is_named(box):
    env = {"CLAUDE_STALL_TIMEOUT_SECONDS": "x"}
    assert "$CLAUDE_STALL_TIMEOUT_SECONDS" in box.refusal("run", "--prompt", "a", env=env)


@pytest.mark.parametrize("mistake", [("--workspace", "nowhere"), ("--timeout", "x"), ("--typo",)])
def test_a_refusal_removes_a_stale_pointer(box, mistake):
    pointer = box.root / "pointer"
    pointer.write_text("/an/old/success\n")
    box.refusal("run", "--prompt", "a", "--run-dir-file", pointer, *mistake)
    assert not pointer.exists()


def test_of_several_runs_that_race_for_one_directory_one_wins(box):
    box.stand_in("echo ran >> ../count", cli.result())
    launch = "claude-runner run --quiet --prompt a --run-dir ../run >/dev/null"
    script = f"for i in 1 2 3 4 5 6; do ({launch} && echo 0 || echo $?) & done; wait"
    assert sorted(box.shell(script).stdout.split()) == ["0", *"22222"]
    assert (box.root / "count").read_text() == "ran\n"


def test_the_prompt_limit_is_exact(box):
    box.stand_in("wc -c > size", cli.result())
    assert box.run("-", input="x" * PROMPT_LIMIT)["state"] == "finished"
    assert int((box.workspace / "size").read_text()) == PROMPT_LIMIT
    assert "10 MiB" in box.refusal("run", "--prompt", "-", input="x" * (PROMPT_LIMIT + 1))
