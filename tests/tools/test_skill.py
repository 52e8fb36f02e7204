import json
import re
from pathlib import Path

import pytest

from claude_runner.testing.api import texts
from claude_runner.testing.replies import say, use
from tests.harness import COMMAND, REPOSITORY, stored


@pytest.mark.parametrize(("agent", "home"), [("claude", ".claude"), ("codex", ".agents")])
def test_the_installed_skill_is_valid(box, agent, home):
    box.cli("skill", "install", "--for", agent)
    skill = box.home / home / "skills/claude-runner"
    done = box.call(Path(COMMAND).with_name("agentskills"), "validate", skill)
    assert done.returncode == 0, done.stderr
    text = (skill / "SKILL.md").read_text()
    assert text.count("\n") < 150
    assert not re.search(r"(?<!/)claude-runner (run|review|resume|logs|stop|list)\b", text)
    for page in re.findall(r"references/[\w-]+\.md", text):
        assert (skill / page).read_bytes() == (REPOSITORY / page).read_bytes()


def test_reinstalling_never_destroys_edits(box):
    install = ("skill", "install", "--dest", box.root / "skills")
    skill = box.root / "skills/claude-runner"
    assert [box.cli(*install).returncode for _ in range(2)] == [0, 0]
    (skill / "SKILL.md").write_text("mine")
    (skill / "references/notes.md").write_text("also mine")
    assert "SKILL.md" in box.refusal(*install)
    assert (skill / "SKILL.md").read_text() == "mine"
    assert box.cli(*install, "--force").returncode == 0
    assert [it.read_text() for it in (*skill.glob("*.bak"), skill / "references/notes.md")] == [
        "mine",
        "also mine",
    ]


def test_the_real_cli_as_the_parent_launches_waits_and_continues(box, api):
    box.cli("skill", "install")
    api.script("the child's task", say("Child: first answer."))
    api.script("the follow-up", say("Child: second answer."))

    def launch(request):
        """As a model would: take the command from the skill that it was just given."""
        skill = "\n".join(text for message in request["messages"] for text in texts(message))
        command = re.search(r"RUN=\$\((\S+) run --detach", skill)[1]
        script = f"""set -e
            RUN=$({command} run --detach --prompt "the child's task")
            "$RUN/monitor.sh" --timeout 9m; cat "$RUN/final.md"
            RUN=$("$RUN/continue.sh" --detach --prompt "the follow-up")
            "$RUN/monitor.sh" --timeout 9m; cat "$RUN/final.md\""""
        return use("Bash", command=script)

    def report(request):
        return say(" ".join(re.findall(r"Child: \w+ answer\.", json.dumps(request["messages"]))))

    prompt = api.script("delegate this", use("Skill", skill="claude-runner"), launch, report)
    parent = ("-p", "--permission-mode", "dontAsk", "--allowed-tools", "Bash,Skill")
    done = box.call(box.environment["CLAUDE_BIN"], *parent, input=prompt)
    assert done.stdout.strip() == "Child: first answer. Child: second answer."
    first, second = sorted(map(stored, box.runs.iterdir()), key=lambda it: it["started_at"])
    assert (second["state"], second["session_id"]) == ("finished", first["session_id"])
