import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_runner.workspace.patching import apply_change, unapplied
from claude_runner.workspace.tracker import OwnFiles
from claude_runner.workspace.worktree import Worktree
from tests import stand_in as cli
from tests.harness import COMMAND, files, stored
from tests.workspace.edits import edit, edits


@pytest.fixture
def work(box):
    """Run a shell command as Claude's work: in a new worktree, or after an earlier run."""
    box.stand_in(cli.SAVE_SESSION, "sh >&2", cli.result())

    def run(command, *options, after=None):
        if after:
            return box.resume(after, command, *options)
        return box.run(command, "--worktree", *options)

    return run


def prune(box, *options):
    return json.loads(box.cli("prune", "--older-than", "0", "--json", *options).stdout)


def worktrees(box):
    return box.git("worktree", "list").count("\n") - 1


@pytest.mark.parametrize("run_root", ["../runs", "inside"])
def test_a_worktree_starts_as_the_workspace_is_and_leaves_it_alone(box, work, run_root):
    box.shell(
        "mkdir sub; echo a > sub/staged; echo g > gone; git add .; git commit -qm x; rm gone;"
        "echo b >> sub/staged; git add sub; echo c >> sub/staged; ln -s sub link;"
        "printf '.env\\ninside\\n' > .gitignore; echo secret > .env"
    )
    before, state = files(box.workspace), box.git("status", "--short")
    index = (box.workspace / ".git/index").read_bytes()
    command = f"git -C .. status --short > {box.root}/seen; echo new > made"
    status = work(command, "--workspace", "sub", "--run-root", run_root)
    workspace = Path(status["workspace"])
    assert (workspace.name, status["source_workspace"]) == ("sub", str(box.workspace / "sub"))
    assert not workspace.is_relative_to(box.workspace)
    assert (box.root / "seen").read_text() == state
    assert files(workspace.parent) == {it: before[it] for it in before if it != ".env"} | {
        "sub/made": (b"new\n", False)
    }
    assert status["changed_files"] == ["sub/made"]
    assert {
        it: content for it, content in files(box.workspace).items() if not it.startswith("inside")
    } == before
    assert (box.workspace / ".git/index").read_bytes() == index
    assert box.git("branch", "--format=%(refname:short)") == "main\n"


def test_apply_brings_the_whole_change_then_only_what_is_new(box, work):
    first = work("echo one > a; git add .; git commit -qm x; printf '\\0' > binary")
    second = work("echo two >> a; rm greeting.txt", after=first)
    assert (second["workspace"], second["changed_files"]) == (
        first["workspace"],
        ["a", "greeting.txt"],
    )
    assert box.cli("apply", first["run_id"], "--check").returncode == 0
    assert box.git("status", "--short") == ""
    assert (
        box.cli("apply", first["run_id"]).stdout
        == "applied a\napplied binary\napplied greeting.txt\n"
    )
    assert files(box.workspace) == files(first["workspace"])
    assert box.cli("apply", second["run_id"]).stdout == "nothing new\n"
    third = work("echo three >> a", after=second)
    assert box.cli("apply", third["run_id"]).stdout == "applied a\n"
    assert (box.workspace / "a").read_text() == "one\ntwo\nthree\n"
    assert box.git("diff", "--cached") == ""


def test_a_fork_gets_its_own_worktree_with_the_work_so_far(box, work):
    first = work("echo one > a")
    fork = work("echo fork > b", "--fork", after=first)
    assert fork["changed_files"] == ["b"]
    assert not Path(first["workspace"], "b").exists()
    assert box.cli("apply", fork["run_id"]).stdout == "applied a\napplied b\n"


@pytest.mark.parametrize(
    ("meanwhile", "conflict"),
    [
        ("echo mine > greeting.txt", "greeting.txt"),
        ("rm greeting.txt", "greeting.txt"),
        ("mkdir dir; echo mine > 'dir/n é: w'", "dir/n é: w"),
        ("echo mine > dir", "dir/n é: w"),
        ("mkdir z; echo mine > z/file", "z"),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_files(box, work, meanwhile, conflict):
    status = work("mkdir dir; echo theirs | tee a greeting.txt 'dir/n é: w' z")
    box.shell(meanwhile)
    before = files(box.workspace)
    done = box.cli("apply", status["run_id"])
    assert (done.returncode, files(box.workspace)) == (1, before)
    assert done.stderr.endswith(f"conflict: {conflict}\n")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_apply_merges_into_the_right_place_and_keeps_endings_and_mode(box, work, newline):
    block, file = ["a", "b", "c", "old", "d", "e", "f"], box.workspace / "code"
    file.write_text("\n".join(["one", *block, "two", *block, ""]), newline=newline)
    box.shell("echo '* text=auto' > .gitattributes; git add .; git commit -qm x; chmod 600 code")
    status = work("sed -i '13s/old/new/' code; chmod +x code")
    file.write_text("\n".join([*"12345678", "one", *block, "two", *block, ""]), newline=newline)
    assert box.cli("apply", status["run_id"]).stdout == "applied code\n"
    changed = [it.replace("old", "new") for it in block]
    expected = newline.join([*"12345678", "one", *block, "two", *changed, ""])
    assert (file.read_bytes().decode(), file.stat().st_mode & 0o777) == (expected, 0o700)


@given(st.lists(edits, max_size=6), st.lists(edits, max_size=6))
@settings(max_examples=40)
def test_apply_makes_an_untouched_checkout_like_the_worktree(inside, before, during):
    with tempfile.TemporaryDirectory() as scratch:
        root = inside.make_repository(Path(scratch, "root").resolve())
        for step in before:
            edit(inside, root, *step)
        worktree = Worktree.create(Path(scratch, "home").resolve(), root, OwnFiles([], []))
        for step in during:
            edit(inside, worktree.root, *step)
        assert apply_change(worktree, check=False, partial=False, again=False).applies
        assert (files(root), unapplied(worktree)) == (files(worktree.root), [])


def test_what_the_checkout_already_has_is_applied(box, work):
    first = work("echo one > a; echo one > greeting.txt")
    fork = work("echo fork > b", "--fork", after=first)
    box.cli("apply", fork["run_id"])
    assert prune(box, "--dry-run")["kept"] == []
    assert box.cli("apply", first["run_id"]).stdout == "nothing new\n"


def test_a_fork_does_not_delete_a_file_that_has_become_ignored(box, work):
    (box.workspace / ".env").write_text("mine")
    fork = work("true", "--fork", after=work("echo .env > .gitignore"))
    assert box.cli("apply", fork["run_id"]).stdout == "applied .gitignore\n"


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_and_its_fork_apply_in_either_order(box, work, order):
    before = files(box.workspace)
    first = work("echo one > a; echo bad > greeting.txt")
    fork = work("echo two >> a; git checkout greeting.txt", "--fork", after=first)
    for status in [first, fork][::order]:
        assert box.cli("apply", status["run_id"]).returncode == 0
    assert files(box.workspace) == before | {"a": (b"one\ntwo\n", False)}
    assert prune(box)["kept"] == []


def test_an_apply_that_was_undone_can_be_made_again(box, work):
    run = work("echo new > greeting.txt")["run_id"]
    box.shell(f"claude-runner apply {run}; git checkout .")
    assert box.cli("apply", run).stdout == "nothing new\n"
    assert box.cli("apply", run, "--again").stdout == "applied greeting.txt\n"


def test_a_repository_with_no_files_and_no_index(box, work):
    box.shell("git rm -q greeting.txt; git commit -qm x; rm .git/index")
    assert box.cli("apply", work("echo a > a")["run_id"]).stdout == "applied a\n"


def test_a_rename_that_changes_only_the_case(box, work):
    box.git("config", "core.ignorecase", "true")
    status = work("mv greeting.txt Greeting.txt")
    box.cli("apply", status["run_id"])
    assert list(files(box.workspace)) == ["Greeting.txt"]


@pytest.mark.parametrize("meanwhile", ["true", "git sparse-checkout disable"])
@pytest.mark.parametrize("kind", ["--sparse-index", "--no-sparse-index"])
def test_edits_beyond_a_sparse_checkout_are_applied(box, work, kind, meanwhile):
    box.shell(
        "mkdir in out; echo x | tee in/a out/b out/c; git add .; git commit -qm x;"
        f"git sparse-checkout set {kind} in"
    )
    status = work("git sparse-checkout disable; echo y >> out/b; git commit -qam y")
    box.shell(meanwhile)
    assert status["changed_files"] == ["out/b"]
    assert box.cli("apply", status["run_id"]).stdout == "applied out/b\n"
    assert (box.workspace / "out/b").read_text() == "x\ny\n"


def test_a_deletion_beyond_a_sparse_checkout_is_not_taken_for_done(box, work):
    box.shell(
        "mkdir in out; touch in/a out/b; git add .; git commit -qm x; git sparse-checkout set in"
    )
    status = work("git sparse-checkout disable; git rm out/b")
    assert box.cli("apply", status["run_id"]).stderr.endswith("conflict: out/b\n")


def test_a_write_that_fails_is_undone_and_prune_removes_read_only_directories(box, work, unshare):
    status = work("echo x | tee a greeting.txt; mkdir new z; touch new/b z/c; chmod 500 new")
    box.shell("mkdir z; chmod 500 z")
    before, without_privilege = files(box.workspace), ("unshare", "--user", COMMAND)
    done = box.call(*without_privilege, "apply", status["run_id"])
    assert (done.returncode, files(box.workspace)) == (2, before)
    assert sorted(it.name for it in box.workspace.iterdir()) == [".git", "greeting.txt", "z"]
    assert "z/c" in done.stderr
    box.call(*without_privilege, "prune", "--older-than", "0", "--force")
    assert not Path(status["workspace"]).exists()


def test_a_sparse_checkout_in_the_worktree_deletes_nothing(box, work):
    box.shell("mkdir in out; touch in/a out/b; git add .; git commit -qm x")
    status = work("git sparse-checkout set in; echo x > in/a")
    assert box.cli("apply", status["run_id"]).stdout == "applied in/a\n"


def test_prune_keeps_a_worktree_that_a_run_was_pointed_at(box, work):
    first = work("true")
    box.start("sleep 60", "--workspace", first["workspace"])
    prune(box, "--force")
    assert worktrees(box) == 1


def test_apply_refuses_a_live_run_and_one_without_a_worktree(box, work):
    assert "no --worktree" in box.refusal("apply", box.run("true")["run_dir"])
    assert "still working" in box.refusal("apply", box.start("sleep 60", "--worktree"))


def test_prune_keeps_unapplied_work(box, work):
    applied, unapplied = work("echo a > a"), work("echo b > b")
    box.cli("apply", applied["run_id"])
    assert prune(box, "--older-than", "1h")["removed"] == []
    planned = prune(box, "--dry-run")
    assert (set(planned["removed"]), worktrees(box)) == (
        {applied["run_dir"], applied["workspace"]},
        2,
    )
    assert prune(box) == planned | {"dry_run": False}
    assert (worktrees(box), stored(unapplied["run_dir"])["state"]) == (1, "finished")
    prune(box, "--force")
    assert (worktrees(box), list(box.runs.rglob("*.json"))) == (0, [])


@pytest.mark.parametrize(
    "command", ["echo two > a.lfs", "git init -q nested", "echo x > module/new"]
)
def test_what_a_patch_cannot_carry_is_unapplied_work(box, work, command):
    box.make_repository(box.root / "library")
    box.git("-c", "protocol.file.allow=always", "submodule", "add", box.root / "library", "module")
    box.shell(
        "git config filter.up.clean 'tr a-z A-Z'; echo '*.lfs filter=up' > .gitattributes;"
        "echo one > a.lfs; git add .; git commit -qm x"
    )
    status = work(f'[ "$(cat a.lfs)" = one ] && {command}; echo plain > plain')
    assert "--partial" in box.cli("apply", status["run_id"]).stderr
    assert not (box.workspace / "plain").exists()
    assert box.cli("apply", status["run_id"], "--partial").stdout == "applied plain\n"
    assert prune(box)["removed"] == []


def test_prune_keeps_a_worktree_that_a_kept_run_uses(box, work):
    first = work("true")
    work("true", "--run-dir", box.root / "elsewhere", after=first)
    assert (prune(box, "--force")["removed"], worktrees(box)) == ([first["run_dir"]], 1)


def test_twenty_at_once(box, work):
    launch = 'claude-runner run --worktree --quiet --prompt "echo $i > file$i" --run-dir ../run$i'
    box.shell(f"for i in $(seq 20); do {launch} & done; wait")
    statuses = [stored(box.root / f"run{number}") for number in range(1, 21)]
    assert [it["changed_files"] for it in statuses] == [
        [f"file{number}"] for number in range(1, 21)
    ]
    box.shell("for i in $(seq 20); do claude-runner apply ../run$i & done; wait")
    assert len(list(box.workspace.glob("file*"))) == 20
