"""workspace.diff holds just this run's change, and applies."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_runner.workspace.git import Git
from claude_runner.workspace.tracker import OwnFiles, Tracker
from tests import stand_in as cli
from tests.harness import COMMAND, files, warnings
from tests.workspace.edits import edit, edits


@given(st.lists(edits, max_size=8), st.lists(edits | st.none(), max_size=8))
@settings(max_examples=80)
def test_applying_the_diff_to_the_start_gives_the_end(inside, before, during):
    with tempfile.TemporaryDirectory() as scratch:
        root, copy, patch = (Path(scratch, name).resolve() for name in ("root", "copy", "patch"))
        inside.git("init", root)
        for step in before:
            edit(inside, root, *step)
        shutil.copytree(root, copy, symlinks=True)
        start = files(root)
        tracker = Tracker.begin(Git(root).locate(), Path(scratch, "home"), OwnFiles([], []))
        for step in during:
            edit(inside, root, *step) if step else tracker.look()
        tracker.look()
        with patch.open("wb") as file:
            change = tracker.change(file)
        end = files(root)
        assert change.files == sorted(it for it in {*start, *end} if start.get(it) != end.get(it))
        inside.git("apply", "--allow-empty", patch, cwd=copy)
        assert files(copy) == end


@pytest.mark.parametrize(
    ("before", "during", "changed"),
    [
        ("echo dirty >> greeting.txt; echo u > u", "echo more >> greeting.txt", ["greeting.txt"]),
        ("rm -rf .git; git init -q", "echo new > new", ["new"]),
        ("", "git switch -qc other; echo new > new; git add .; git commit -qm x", ["new"]),
        (
            "echo staged > greeting.txt; git add .",
            "echo mine > greeting.txt; git commit -qam x; git gc -q --prune=now",
            ["greeting.txt"],
        ),
        (
            "git update-index --assume-unchanged greeting.txt",
            "echo x > greeting.txt",
            ["greeting.txt"],
        ),
        (
            "git update-index --skip-worktree greeting.txt",
            "echo x > greeting.txt",
            ["greeting.txt"],
        ),
        ("git update-index --split-index", "echo x > greeting.txt", ["greeting.txt"]),
        ("echo x > later; git add -N later", "echo y >> later", ["later"]),
        (
            "git switch -qc o; echo o > greeting.txt; git commit -qam o; git switch -q main;"
            "echo m > greeting.txt; git commit -qam m; git merge -q o || true",
            "echo resolved > greeting.txt",
            ["greeting.txt"],
        ),
        (
            "mkdir in out; touch in/a out/b; git add .; git commit -qm x;"
            "git sparse-checkout set --sparse-index in",
            "echo x > in/a",
            ["in/a"],
        ),
        (
            "git config diff.noprefix true; git config color.ui always; git config diff.context 0",
            "echo x >> greeting.txt; chmod +x greeting.txt",
            ["greeting.txt"],
        ),
        (
            "echo '* text=auto' > .gitattributes; git config core.autocrlf true;"
            "printf 'a\\r\\nb\\r\\n' > crlf; git add .; git commit -qm x",
            "printf 'c\\r\\n' >> crlf",
            ["crlf"],
        ),
        (
            "printf '*.o\\ndist/\\n' > .gitignore; mkdir dist; touch dist/old",
            "echo x | tee dist/new a.o >&2; git add -f dist/new a.o; git commit -qm x",
            ["a.o", "dist/new"],
        ),
        (
            "echo dist/ > .gitignore; mkdir dist; touch dist/old",
            "rm .gitignore; echo x > dist/new; git add -A",
            [".gitignore", "dist/new"],
        ),
        ("head -c 3000000 /dev/urandom > big", "echo x >> big", ["big"]),
    ],
)
def test_repositories_as_they_come(box, before, during, changed):
    assert box.shell(before).returncode == 0
    copy = shutil.copytree(box.workspace, box.root / "copy", symlinks=True)
    box.stand_in(during, cli.result())
    status = box.run()
    assert (status["changed_files"], status["warnings"]) == (changed, [])
    box.git("apply", Path(status["run_dir"], "workspace.diff"), cwd=copy)
    assert files(copy) == files(box.workspace)


def assert_the_rest_is_in_the_diff(status, left_out):
    assert left_out in warnings(status)["diff_incomplete"]
    diff = Path(status["run_dir"], "workspace.diff").read_text()
    assert ("+kept" in diff, left_out in diff) == (True, False)


def test_an_unreadable_file_costs_only_itself(box, unshare):
    box.shell("echo x > locked-before; chmod 0 locked-before")
    box.stand_in("echo kept > new; echo x > locked; chmod 0 locked", cli.result())
    status = box.reply("unshare", "--user", COMMAND, "run", "--json", "--prompt", "go")
    assert status["changed_files"] == ["locked", "new"]
    assert_the_rest_is_in_the_diff(status, "locked")


def test_a_file_whose_history_was_erased_costs_only_itself(box):
    erase = (
        "git commit -qa --amend -m x; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    box.stand_in(f"echo kept > new; echo x > greeting.txt; {erase}", cli.result())
    assert_the_rest_is_in_the_diff(box.run(), "greeting.txt")


def test_a_file_that_somebody_keeps_rewriting_does_not_cost_the_diff(box):
    rewrite = "while :; do head -c 900000 /dev/urandom > churn; done"
    box.spawn("timeout", "60", "sh", "-c", rewrite)
    box.stand_in("date +%N > new", cli.result())
    for _ in range(10):
        assert "new" in box.run()["changed_files"]


def test_a_subdirectory_of_a_linked_worktree(box):
    box.shell("git worktree add -q ../linked; mkdir ../linked/sub")
    box.stand_in("echo x > new", cli.result())
    assert box.run("go", "--workspace", "../linked/sub")["changed_files"] == ["sub/new"]


def test_what_was_ignored_at_the_start_stays_out(box):
    box.shell("printf '.env\\nkeys/\\n' > .gitignore; mkdir keys; echo hunter2 | tee .env keys/a")
    box.stand_in("rm .gitignore", cli.result())
    status = box.run()
    assert status["changed_files"] == [".gitignore"]
    assert "hunter2" not in Path(status["run_dir"], "workspace.diff").read_text()


def test_we_change_nothing_in_git_and_run_nothing_that_it_configures(box):
    spy = f"touch {box.root}/ran; cat"
    box.shell(
        "echo '*.lfs filter=spy' > .gitattributes; echo '*.txt diff=spy' >> .gitattributes;"
        "echo one | tee a.lfs b.lfs; git add .; git commit -qm x; echo dirty > untracked;"
        "for key in core.fsmonitor filter.spy.clean diff.spy.textconv diff.external;"
        f"do git config $key '{spy}'; done; git config filter.spy.required true;"
        f"printf '#!/bin/sh\\n{spy}' > .git/hooks/post-index-change;"
        "chmod +x .git/hooks/post-index-change"
    )
    before = files(box.workspace / ".git")
    box.stand_in("echo raw-secret > a.lfs; echo x > greeting.txt", cli.result())
    status = box.run(env={"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere"})
    assert status["changed_files"] == ["a.lfs", "greeting.txt"]
    assert "a.lfs" in warnings(status)["diff_incomplete"]
    assert "raw-secret" not in Path(status["run_dir"], "workspace.diff").read_text()
    assert files(box.workspace / ".git") == before
    assert not (box.root / "ran").exists()


def test_edits_in_submodules_and_nested_repositories_are_reported(box):
    box.make_repository(box.root / "library")
    box.make_repository(box.workspace / "nested")
    box.git("-c", "protocol.file.allow=always", "submodule", "add", box.root / "library", "module")
    box.stand_in("echo x | tee module/greeting.txt nested/new >&2; git init -q fresh", cli.result())
    status = box.run()
    assert status["changed_files"] == ["fresh", "module/greeting.txt", "nested/new"]
    assert "module/greeting.txt" in warnings(status)["diff_incomplete"]
    assert Path(status["run_dir"], "workspace.diff").read_text() == ""


@pytest.mark.parametrize("step", ["true", "echo x >> huge"])
def test_a_huge_file_is_watched_not_stored(box, step):
    box.shell("truncate -s 1G huge")
    box.stand_in(step, 'du -sk "$CLAUDE_RUNS_DIR" | cut -f1 > ../size', cli.result())
    assert box.run()["changed_files"] == ([] if step == "true" else ["huge"])
    assert int((box.root / "size").read_text()) < 1000


@pytest.mark.portable
@pytest.mark.parametrize("trouble", ["not a git repository", "cannot run git", "git hung"])
def test_the_run_works_without_a_diff_and_says_why(box, trouble):
    tools = box.root / "tools"
    tools.mkdir()
    if trouble == "git hung":
        (tools / "git").write_text("#!/bin/sh\n/bin/sleep 100\n")
        (tools / "git").chmod(0o755)
    if trouble == "not a git repository":
        shutil.rmtree(box.workspace / ".git")
        tools = "/usr/bin"
    box.stand_in(cli.result())
    status = box.run(env={"PATH": tools})
    assert (status["state"], status["changed_files"]) == ("finished", None)
    assert trouble in warnings(status)["no_diff"]
    assert not Path(status["run_dir"], "workspace.diff").exists()
    assert box.processes() == []
