"""Claude's command for one run, within the authority that its options give."""

import os
from pathlib import Path

from claude_runner.claude import read_only, write_scope
from claude_runner.claude.command import Command
from claude_runner.claude.sessions import config_directory
from claude_runner.claude.settings import Settings
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.files import Json, some_of
from claude_runner.starting.review import base_instruction
from claude_runner.workspace.git import checkouts_of, harmless_git
from claude_runner.workspace.worktree import Worktree


def command_for(
    options: Json, config_variable: str | None, directory: RunDirectory, worktree: Worktree | None
) -> Command:
    workspace = worktree.workspace if worktree else Path(options["workspace"])
    command = Command(options, str(workspace), config_variable)
    if options["base"]:
        command.add_instruction(base_instruction(options["workspace"], options["base"]))
    if not (options["read_only"] or options["write_scope"]):
        return command
    # Claude looks for a project's settings in each of these, and a worktree lacks ignored ones.
    projects = dict.fromkeys([workspace, Path(options["workspace"]), *checkouts_of(workspace)])
    config_dir = config_directory(config_variable)
    configured = Settings.read(config_dir, list(projects), command.values("--settings"))
    if options["read_only"]:
        read_only.confine(command, configured)
        _disarm_git(command)
    else:
        write_scope.fence(command, configured, _scope(options, worktree), directory.scratch)
    return command


def _disarm_git(command: Command) -> None:
    variables, filters = harmless_git(Path(command.workspace), command.environment)
    command.environment |= variables
    if filters:
        command.add_instruction(
            f"The git filters {some_of(filters)} are off in this session, so git may show a file "
            "that uses one (see .gitattributes) as changed when it is not."
        )


def _scope(options: Json, worktree: Worktree | None) -> list[str]:
    scope = []
    for path in options["write_scope"]:
        real = Path(os.path.realpath(os.path.join(options["workspace"], path)))
        if worktree and real.is_relative_to(worktree.source):
            real = worktree.root / real.relative_to(worktree.source)
        scope.append(str(real))
    return scope
