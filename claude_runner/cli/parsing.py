"""Argument parsers, and the flags that come from the declaration of the run options."""

import argparse
import os
from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn

from claude_runner.cli import console
from claude_runner.cli.main import COMMANDS
from claude_runner.runs import values
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.options import OPTIONS, flag, read_options


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, example: str) -> None:
        self._takes_value: dict[str, bool] = {}
        super().__init__(
            prog=f"claude-runner {command}",
            usage=f"%(prog)s {usage}",
            description=COMMANDS[command][1],
            epilog=f"example:\n  claude-runner {command} {example}",
            allow_abbrev=False,
            formatter_class=partial(
                argparse.RawDescriptionHelpFormatter, max_help_position=32, width=100
            ),
        )

    def add_argument(self, *names: str, **details: Any) -> argparse.Action:
        action = super().add_argument(*names, **details)
        self._takes_value |= dict.fromkeys(action.option_strings, action.nargs != 0)
        return action

    def add_switch(self, name: str, help: str) -> None:
        self.add_argument(name, action="store_true", help=help)

    def add_json(self) -> None:
        self.add_switch("--json", "print JSON, for programs")

    def add_value(
        self, name: str, metavar: str, read: values.Reader, help: str, **more: Any
    ) -> None:
        def convert(text: str) -> object:
            try:
                return read(text)
            except ValueError as error:
                raise argparse.ArgumentTypeError(error) from None

        self.add_argument(name, metavar=metavar, type=convert, help=help, **more)

    def add_options(
        self, names: Iterable[str], aliases: dict[str, list[str]] | None = None
    ) -> None:
        for name in names:
            option = OPTIONS[name]
            details: Json = {"action": "store_true"}
            if option.negatable:
                details = {"action": argparse.BooleanOptionalAction}
            elif option.metavar:
                details = {
                    "metavar": option.metavar,
                    "action": "append" if option.repeatable else None,
                }
            default = [f"${option.variable}"] * bool(option.variable)
            default += [str(option.default)] * (option.default not in (None, "."))
            help = option.help + (f" [{', else '.join(default)}]" if default else "")
            flags = (aliases or {}).get(name, [flag(name)])
            self.add_argument(*flags, dest=name, default=None, help=help, **details)

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        return self.parse_intermixed_args(self._attach_values(arguments))

    def parse_with_claude_flags(self, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
        """What was parsed, with the flags after `--` in it, and the unknown words."""
        words = self._attach_values(arguments)
        cut = words.index("--") if "--" in words else len(words)
        parsed, unknown = self.parse_known_args(words[:cut])
        parsed.claude_flags = words[cut + 1 :]
        return parsed, unknown

    def _attach_values(self, arguments: list[str]) -> list[str]:
        """argparse would take the value in `--prompt -x` for a flag."""
        words: list[str] = []
        for position, word in enumerate(arguments):
            if word == "--":
                return words + arguments[position:]
            if words and self._takes_value.get(words[-1]) and word not in self._takes_value:
                words[-1] += f"={word}"
            else:
                words.append(word)
        return words

    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}; see {self.prog} --help")

    def print_help(self, file: object = None) -> NoReturn:
        console.out(self.format_help().rstrip())
        os._exit(0)


def given_options(parsed: argparse.Namespace, unknown: list[str]) -> Json:
    if unknown and unknown[0].startswith("-"):
        raise Refusal(f"no option {unknown[0]}; Claude's own flags go after --")
    if unknown:
        raise Refusal(f"unexpected argument {unknown[0]!r}; the task goes in --prompt, quoted")
    given = {name: value for name, value in vars(parsed).items() if name in OPTIONS}
    if given.get("prompt") == "-" and given.get("prompt_file") is None:
        given |= {"prompt": None, "prompt_file": "-"}
    return read_options(given)
