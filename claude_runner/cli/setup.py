"""`doctor`, `skill` and `demo`."""

from pathlib import Path

from claude_runner.cli import console
from claude_runner.cli.parsing import Parser, given_options
from claude_runner.runs import values


def doctor_command(arguments: list[str]) -> int:
    from claude_runner.tools.doctor import examine

    parser = Parser("doctor", "[options]", "--smoke")
    parser.add_switch("--smoke", "also make one tiny real run")
    parser.add_json()
    parser.add_options(["claude_bin", "run_root", "workspace", "model", "preflight_timeout"])
    parsed = parser.parse(arguments)
    checks = list(examine(given_options(parsed, []), smoke=parsed.smoke))
    healthy = all(check.ok for check in checks)
    if parsed.json:
        console.out_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    else:
        rows = [(name, "ok" if ok else "failed", detail) for name, ok, detail in checks]
        console.out_rows(("CHECK", "RESULT", "DETAIL"), rows, wrap=True)
    return 0 if healthy else 1


def skill_command(arguments: list[str]) -> int:
    from claude_runner.tools.skill import install, skills_home

    parser = Parser("skill", "install [options]", "install --for codex")
    parser.add_argument("action", choices=["install"])
    agents = values.one_of("claude", "codex")
    help = "~/.claude/skills (default) or ~/.agents/skills"
    parser.add_value("--for", "claude|codex", agents, help, dest="agent", default="claude")
    parser.add_value("--dest", "DIR", values.path, "another skills directory")
    parser.add_switch("--force", "replace edited files, and keep a copy of each")
    parsed = parser.parse(arguments)
    skills = Path(parsed.dest).absolute() if parsed.dest else skills_home(parsed.agent)
    target, backups = install(skills, force=parsed.force)
    for backup in backups:
        console.note(f"your edits are in {backup}")
    console.out(f"installed {target}")
    return 0


def demo_command(arguments: list[str]) -> int:
    from claude_runner.testing.demo import play

    parser = Parser("demo", "[options]", "")
    help = "the Claude Code CLI [$CLAUDE_BIN, else the demo extra's]"
    parser.add_value("--claude-bin", "PATH", values.path, help)
    return 0 if play(parser.parse(arguments).claude_bin, console.out) else 1
