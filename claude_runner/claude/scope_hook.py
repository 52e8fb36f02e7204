"""The PreToolUse hook behind `--write-scope`. Claude runs it as a script, so it stands alone."""

import json
import os
import sys


def in_scope(path: str, scope: list[str]) -> bool:
    return any(os.path.commonpath([path, allowed]) == allowed for allowed in scope)


def main(scope: list[str]) -> None:
    call = json.load(sys.stdin)
    named = call["tool_input"].get("file_path") or call["tool_input"]["notebook_path"]
    path = os.path.join(call["cwd"], os.path.expanduser(named))
    # `link/../x` is one file to the kernel, and another to a program that tidies paths first.
    if not all(in_scope(os.path.realpath(it), scope) for it in (path, os.path.normpath(path))):
        sys.exit(f"{named} is outside this run's write scope: {', '.join(scope)}")


if __name__ == "__main__":
    main(sys.argv[1:])
