"""For any bytes, cut anywhere, the readers do not raise and give the same events."""

import itertools
import json
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from claude_runner.claude import events, jsonl
from claude_runner.claude.decoding import decode_lines
from claude_runner.claude.events import LINE_LOST
from claude_runner.claude.partial import last_text
from claude_runner.claude.sessions import Session
from claude_runner.claude.story import tell, tell_last
from claude_runner.claude.transcripts import Transcripts
from claude_runner.supervisor.activity import Activity
from claude_runner.supervisor.children import Children
from claude_runner.supervisor.tally import Tally
from tests import stand_in as cli
from tests.supervisor.test_liveness import NOISE, PROGRESS, SLEEP

REPORT = cli.said("report é\u2028", stop_reason="end_turn", id="m")
ROWS = [*PROGRESS, *NOISE, *SLEEP, REPORT, {"type": "rate_limit_event", "rate_limit_info": {}}]
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@st.composite
def damaged(draw, value):
    """The same row with one value, at any depth, of some other type."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 4)) == 0:
        return draw(anything)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(damaged(value[key]))
    return copy


rows = st.sampled_from(ROWS) | st.sampled_from(ROWS).flatmap(damaged)
encoded = rows.map(
    lambda row: json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
)
contents = st.lists(encoded | st.binary(max_size=20), max_size=12).map(b"".join)
cuts = st.lists(st.integers(0, 1500), max_size=6)


def pieces(content, cuts):
    return [content[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]


def without_repeats(found):
    pairs = itertools.pairwise([None, *found])
    return [event for before, event in pairs if not (event is before is events.CONTENT)]


@given(contents, cuts, st.sampled_from([1, 7, 4096]))
@settings(max_examples=200)
def test_the_stream_reader(content, cuts, chunk):
    found, tail = [], jsonl.Tail()
    with tempfile.TemporaryFile(buffering=0) as file, mock.patch.object(jsonl, "CHUNK", chunk):
        for piece in pieces(content, cuts):
            file.write(piece)
            for lines in tail.read_available(file.fileno()):
                found += decode_lines(lines)
        found += decode_lines([tail.read_unfinished(file.fileno())])
        lines = content.split(b"\n")
        assert list(jsonl.read_backwards(file.fileno(), len(content))) == lines[::-1]
        assert tell_last(file.fileno(), 3)[0] == list(tell(lines[:-1]))[-3:]
        assert isinstance(last_text(file.fileno(), ""), str)
    torn = lines[-1].startswith(b"{") and not jsonl.parse(lines[-1])
    assert without_repeats(found) == without_repeats([*decode_lines(lines), *[LINE_LOST] * torn])
    activity, tally, children = Activity(0), Tally(), Children()
    for event in found:
        activity.feed(event, 0, 0)
        tally.feed(event)
        children.feed(event)
    json.dumps([activity.describe(), tally.denials, tally.own_cost(0)], allow_nan=False)


@given(contents, cuts)
@settings(max_examples=100)
def test_the_transcript_reader(content, cuts):
    def last_word(pieces):
        with tempfile.TemporaryDirectory() as config:
            path = Path(config, "projects/p/s/subagents/agent-a.jsonl")
            path.parent.mkdir(parents=True)
            transcripts, growth = Transcripts(Session(Path(config), "s")), []
            with path.open("wb", buffering=0) as file:
                for piece in pieces:
                    file.write(piece)
                    growth += transcripts.read()
        return [(it.subagent, it.report) for it in growth[-1:]]

    assert last_word(pieces(content, cuts)) == last_word([content])
    assert last_word(
        [
            content,
            b"\n",
            cli.line(REPORT | {"message": {"content": "end", "stop_reason": "end_turn"}}).encode(),
            b"\n",
        ]
    ) == [("a", "end")]
