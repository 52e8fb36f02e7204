"""`apply` and `prune`."""

from claude_runner.cli import console
from claude_runner.cli.parsing import Parser
from claude_runner.cli.waiting import named_runs, run_parser
from claude_runner.runs import values
from claude_runner.runs.files import single_line, some_of
from claude_runner.runs.listing import run_root
from claude_runner.tools.applying import apply_run
from claude_runner.tools.pruning import prune

_MOST_NAMES = 50


def apply_command(arguments: list[str]) -> int:
    parser = run_parser("apply", "RUN [options]", '"$RUN" --check', 1)
    parser.add_switch("--check", "only say whether it would apply")
    parser.add_switch("--partial", "go ahead without the files that a patch cannot carry")
    parser.add_switch("--again", "also what was applied before, should you have undone it")
    parsed = parser.parse(arguments)
    run = named_runs(parsed)[0].directory
    result = apply_run(run, check=parsed.check, partial=parsed.partial, again=parsed.again)
    left_out = some_of(result.left_out, _MOST_NAMES)
    if parsed.json:
        console.out_json(result._asdict())
    elif result.conflicts:
        console.note(
            f"nothing was applied; these conflict: {some_of(result.conflicts, _MOST_NAMES)}"
        )
    elif not result.applies:
        advice = "use --partial for the rest, and copy these from the worktree"
        console.note(f"nothing was applied, since a patch cannot carry {left_out}; {advice}")
    else:
        verb = "would apply" if parsed.check else "applied"
        console.out("\n".join(f"{verb} {single_line(it)}" for it in result.files) or "nothing new")
        if left_out:
            console.note(f"still only in the worktree: {left_out}")
    return 0 if result.applies else 1


def prune_command(arguments: list[str]) -> int:
    parser = Parser("prune", "--older-than TIME [options]", "--older-than 7d --dry-run")
    parser.add_value("--older-than", "TIME", values.seconds, "since the run ended", required=True)
    parser.add_switch("--dry-run", "only say what would go")
    parser.add_switch("--force", "also remove worktrees with unapplied work")
    parser.add_json()
    parser.add_options(["run_root"])
    parsed = parser.parse(arguments)
    root = run_root(parsed.run_root)
    decisions = list(prune(root, parsed.older_than, force=parsed.force, dry_run=parsed.dry_run))
    removed = [it.path for it in decisions if not it.kept]
    kept = [{"path": it.path, "reason": it.kept} for it in decisions if it.kept]
    if parsed.json:
        console.out_json({"dry_run": parsed.dry_run, "removed": removed, "kept": kept})
        return 0
    verb = "would remove" if parsed.dry_run else "removed"
    lines = [f"{verb} {it}" for it in removed] + [
        f"kept {it['path']}: {it['reason']}" for it in kept
    ]
    console.out("\n".join(map(single_line, lines)) or "nothing to remove")
    return 0
