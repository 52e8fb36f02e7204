"""The main job outside the checkout, as a user would install it. Needs the package index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import REPOSITORY

MAIN_JOB = """
RUN=$("$0" run --detach --prompt hello)
"$RUN/monitor.sh" >&2
"$RUN/continue.sh" --prompt again
"$0" skill install >&2
"""


@pytest.mark.timeout(300)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_once_installed(box, source):
    copy, venv = box.root / "source", box.root / "venv"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", box.root, copy], check=True)
        (requirement,) = box.root.glob("*.whl")
    else:
        for command in (("init",), ("add", "."), ("commit", "-m", "Release")):
            box.git(*command, cwd=copy)
        requirement = f"git+file://{copy}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run(
        [*pip, "--python", venv / "bin/python", "install", "--no-compile", requirement], check=True
    )
    shutil.rmtree(copy)
    done = box.call("sh", "-ec", MAIN_JOB, venv / "bin/claude-runner")
    assert (done.returncode, done.stdout) == (0, "OK"), done.stderr
    skill = Path(box.home, ".claude/skills/claude-runner")
    assert f"{venv}/bin/claude-runner run" in (skill / "SKILL.md").read_text()
    assert (skill / "references/commands.md").exists()
    assert list(venv.rglob("claude_agent_sdk")) == []
    assert (
        "[demo] extra"
        in box.call(venv / "bin/claude-runner", "demo", env={"CLAUDE_BIN": None}).stderr
    )
