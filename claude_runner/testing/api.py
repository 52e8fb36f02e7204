"""A Messages API on loopback that plays scripts.

A script is a prompt and the replies to it. The reply comes from the request alone (the latest
scripted prompt in it, and the number of assistant turns since), because subagents, retries and
parallel runs all call the same server in no fixed order.
"""

import json
import re
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from claude_runner.testing.replies import HttpError, Json, Message, Reply, Step, say

PING_SECONDS = 0.2
USAGE = {"input_tokens": 100, "output_tokens": 20}


def texts(message: Json) -> list[str]:
    content = message["content"]
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if block["type"] == "text"]


class ScriptedApi(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests: deque[Json] = deque(maxlen=500)
        # Sees each request before the scripts do, and may reject it.
        self.gateway: Callable[[Json], HttpError | None] = lambda request: None
        self.unscripted: Step = say("OK")
        self.closing = threading.Event()
        self._scripts: dict[str, tuple[Step, ...]] = {}

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def script(self, prompt: str, *steps: Step) -> str:
        """Answer `prompt` with `steps` in turn, repeating the last. Returns the prompt."""
        self._scripts[prompt] = steps
        return prompt

    def reply_to(self, request: Json) -> Reply:
        self.requests.append(request)
        step = self.gateway(request) or self._step_for(request)
        return step(request) if callable(step) else step

    def _step_for(self, request: Json) -> Step:
        turns = 0
        for message in reversed(request["messages"]):
            if message["role"] == "assistant":
                turns += 1
                continue
            for text in reversed(texts(message)):
                if matches := [
                    prompt for prompt in tuple(self._scripts) if text.startswith(prompt)
                ]:
                    steps = self._scripts[max(matches, key=len)]
                    return steps[min(turns, len(steps) - 1)]
        return self.unscripted

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedApi
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        # Clients are killed mid-request on purpose.
        with suppress(ConnectionError, json.JSONDecodeError):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "count_tokens" in self.path:
                self._send_json(200, {}, {"input_tokens": USAGE["input_tokens"]})
            else:
                request["headers"] = {name.lower(): value for name, value in self.headers.items()}
                self._send(request, self.server.reply_to(request))

    def _send(self, request: Json, reply: Reply) -> None:
        if isinstance(reply, HttpError):
            error = {"type": reply.kind, "message": reply.message}
            self._send_json(reply.status, reply.headers, {"type": "error", "error": error})
            return
        message = _complete(reply, request["model"])
        if not request.get("stream"):
            if reply.hangs:
                self.server.closing.wait()
            self._send_json(200, reply.headers, message)
            return
        self._send_headers(200, {"Content-Type": "text/event-stream", **reply.headers})
        for event in self._events(reply, message):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _events(self, reply: Message, message: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            empty, deltas = _split(block)
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
                self.server.closing.wait(reply.seconds_per_word)
            if not (reply.hangs and block is message["content"][-1]):
                yield {"type": "content_block_stop", "index": index}
        while reply.hangs and not self.server.closing.wait(PING_SECONDS):
            yield {"type": "ping"}
        if not reply.hangs:
            stop = {"stop_reason": message["stop_reason"]}
            yield {"type": "message_delta", "delta": stop, "usage": USAGE}
            yield {"type": "message_stop"}

    def _send_json(self, status: int, headers: Mapping[str, str], body: Json) -> None:
        self._send_headers(status, {"Content-Type": "application/json", **headers})
        self.wfile.write(json.dumps(body).encode())

    def _send_headers(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _complete(reply: Message, model: str) -> Json:
    extras: dict[str, Callable[[], Json]] = {
        "text": dict,
        "thinking": lambda: {"signature": "scripted"},
        "tool_use": lambda: {"id": f"toolu_{uuid.uuid4().hex}"},
    }
    uses_tool = any(block["type"] == "tool_use" for block in reply.blocks)
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block | extras[block["type"]]() for block in reply.blocks],
        "stop_reason": "tool_use" if uses_tool else "end_turn",
        "usage": USAGE,
    }


def _split(block: Json) -> tuple[Json, list[Json]]:
    """A content block as it is streamed: its empty form, and the deltas that fill it."""
    kind = block["type"]
    if kind == "tool_use":
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        return block | {"input": {}}, [delta]
    words = re.findall(r"\s*\S+\s*|\s+", block[kind])
    deltas = [{"type": f"{kind}_delta", kind: word} for word in words]
    if kind == "thinking":
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    return {"type": kind, kind: ""}, deltas
