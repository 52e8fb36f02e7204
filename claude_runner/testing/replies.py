"""What the scripted model can answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Message:
    """An assistant message. One that `hangs` sends its blocks, never ends the last, and pings."""

    blocks: tuple[Json, ...]
    hangs: bool = False
    seconds_per_word: float = 0.0
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str
    kind: str = "api_error"
    headers: Mapping[str, str] = field(default_factory=dict)


Reply = Message | HttpError
# A callable sees the request, and may block to hold the reply back.
Step = Reply | Callable[[Json], Reply]


def say(text: str, *, seconds_per_word: float = 0.0) -> Message:
    return Message(({"type": "text", "text": text},), seconds_per_word=seconds_per_word)


def think(thought: str, then: Message, *, seconds_per_word: float = 0.0) -> Message:
    block = {"type": "thinking", "thinking": thought}
    return Message((block, *then.blocks), seconds_per_word=seconds_per_word)


def use(tool: str, /, **arguments: Any) -> Message:
    return Message(({"type": "tool_use", "name": tool, "input": arguments},))


def together(*messages: Message) -> Message:
    return Message(tuple(block for message in messages for block in message.blocks))


def hang(text: str = "") -> Message:
    return Message(say(text).blocks if text else (), hangs=True)
