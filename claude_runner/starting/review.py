"""What a review adds to a run."""

import shlex
from pathlib import Path

from claude_runner.runs.errors import Refusal
from claude_runner.workspace.git import Git, GitError

DEFAULT_PROMPT = """\
Review the current change in this repository: the uncommitted work, unless you were given a base.
List real defects, worst first, each with its file and line, the evidence and a fix.
If you could not see the change or check a claim, say "blocked" and why, not "no findings".
"""


def base_instruction(workspace: str, reference: str) -> str:
    git = Git(Path(workspace))
    try:
        commit = git.commit_of(reference)
        if not commit:
            raise Refusal(f"--base: {reference} is not a commit in this repository")
        # What the base gained since the branch left it is not part of the change.
        fork = git.run("merge-base", commit, "HEAD", accept=(0, 1)).decode().strip() or commit
    except GitError as error:
        raise Refusal(f"--base: {error}") from None
    return (
        f"The change in question is everything since {shlex.quote(reference)}, committed or not. "
        f"See it with `git diff {fork}` and `git log {fork}..HEAD`, and find new untracked files "
        "with `git status --short`."
    )
