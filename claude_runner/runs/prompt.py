"""The prompt: from an option, a file or standard input to the bytes that Claude reads."""

import codecs

from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json

# The CLI's own cap on standard input.
PROMPT_LIMIT = 10 * 1024 * 1024


def read_prompt(options: Json) -> str:
    text, path = options.get("prompt"), options.get("prompt_file")
    if (text is None) == (path is None):
        raise Refusal("give exactly one of --prompt and --prompt-file")
    if path is None and not isinstance(text, str):
        raise Refusal(f"--prompt: expected text, got {text!r}")
    try:
        content = text.encode(errors="surrogateescape") if text is not None else _read(path)
        if len(content) > PROMPT_LIMIT:
            raise Refusal("the prompt is over Claude's 10 MiB limit; point to a file in it instead")
        prompt = content.decode("utf-8-sig")
    except UnicodeError as error:
        raise Refusal(f"the prompt is not UTF-8 text ({error})") from None
    if not prompt.strip():
        raise Refusal("the prompt is empty")
    return prompt


def _read(path: str | None) -> bytes:
    source = 0 if path == "-" else str(path)
    try:
        with open(source, "rb", closefd=source != 0) as file:
            return file.read(PROMPT_LIMIT + len(codecs.BOM_UTF8))
    except OSError as error:
        raise Refusal(f"--prompt-file: cannot read {path}: {error.strerror}") from None
