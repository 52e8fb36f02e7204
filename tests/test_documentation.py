"""The manual's examples run, and its tables name what the code has."""

import re
import sys

import pytest

from claude_runner.cli.main import COMMANDS
from claude_runner.runs.options import OPTIONS, flag
from claude_runner.runs.status import FIELDS
from claude_runner.runs.verdicts import REASONS, STATES
from tests.harness import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "SKILL.md",
    *sorted(REPOSITORY.glob("references/*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [it for it in PAGES if blocks(it, language)], ids=lambda it: it.name
    )


@pages_with("sh")
def test_shell_examples(box, page):
    done = box.shell("\n".join(blocks(page, "sh")))
    assert done.returncode == 0, done.stderr


@pages_with("python")
def test_python_examples(box, page):
    done = box.call(sys.executable, "-c", "\n".join(blocks(page, "python")))
    assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    links = [
        (page, it) for page in PAGES for it in re.findall(r"\]\(([\w/.-]+)[#)]", page.read_text())
    ]
    assert [(page.name, it) for page, it in links if not (page.parent / it).exists()] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands.md", [*COMMANDS, *(flag(it) for it in OPTIONS if it != "claude_flags")]),
        ("run-directory.md", [*FIELDS, *STATES, *REASONS]),
        ("../SKILL.md", STATES[2:]),
    ],
)
def test_nothing_is_undocumented(page, names):
    text = (REPOSITORY / "references" / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []
