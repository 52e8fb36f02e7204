"""Text stays text, wherever it goes."""

import shlex
from pathlib import Path

import pytest

from claude_runner.testing.api import texts
from claude_runner.testing.replies import say
from tests import stand_in as cli

NASTY = "-x 'é🙂' \"$(touch pwned)\" `touch pwned` %s \\ \x1b]0;t\x07\r\n\t[red]"


@pytest.mark.parametrize(
    "locale",
    [{"LC_ALL": "C.UTF-8"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}],
)
def test_any_character_arrives_unchanged_under_any_locale(box, api, locale):
    workspace = box.make_repository(box.root / NASTY)
    # The interpreter must not take this for the standard module.
    (workspace / "json.py").write_text("raise SystemExit(99)\n")
    prompt = api.script(NASTY, say(NASTY))
    options = ("--name", NASTY, "--workspace", workspace, "--run-root", box.root / f"{NASTY}\udcff")
    flags = ("--", "--append-system-prompt", NASTY)
    first = box.run(prompt, *options, *flags, env=locale)
    assert (first["result"], first["name"], first["changed_files"]) == (NASTY, NASTY, [])
    assert NASTY in texts(api.requests[-1]["messages"][0])
    run = Path(first["run_dir"])
    assert shlex.split((run / "command.txt").read_bytes().decode())[-1] == NASTY
    assert box.call(run / "monitor.sh", cwd=workspace, env=locale).returncode == 0
    done = box.call(run / "continue.sh", "--prompt", prompt, env=locale, encoding=None)
    assert done.stdout == NASTY.encode()
    assert b"\x1b" not in done.stderr
    assert list(box.root.rglob("pwned")) == []


@pytest.mark.parametrize("source", ["file", "stdin"])
def test_a_bom_goes_and_crlf_stays(box, source):
    box.stand_in("cat > seen", cli.result())
    path = box.root / "prompt.md"
    path.write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo\r\n")
    with path.open("rb") as file:
        box.cli("run", "--prompt-file", path if source == "file" else "-", stdin=file)
    assert (box.workspace / "seen").read_bytes() == b"one\r\n\r\ntwo\r\n"


def test_a_terminal_is_shown_control_characters_and_never_obeys_them(box):
    box.stand_in(cli.called(command=NASTY), cli.said(NASTY), cli.result(NASTY))
    run = box.root / "runs/one"
    commands = (
        ("run", "--prompt", "go", "--name", NASTY, "--run-dir", run),
        ("status", run),
        ("logs", run),
        ("list",),
    )
    for command in commands:
        shown = box.on_a_terminal(*command, env={"COLUMNS": 300})
        assert "\\x1b]0;t\\x07" in shown
        assert "[red]" in shown
        assert "\x1b]" not in shown


def test_a_parent_claudes_session_is_dropped_and_its_sign_in_kept(box):
    box.stand_in("env > seen", cli.result())
    session = (
        "CLAUDECODE",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_EFFORT",
    )
    kept = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CONFIG_DIR")
    box.run(env=dict.fromkeys(session + kept, box.root / "value"))
    seen = {line.partition("=")[0] for line in (box.workspace / "seen").read_text().splitlines()}
    assert seen & {*session, *kept} == set(kept)
