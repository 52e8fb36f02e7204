"""Tables for a terminal. Only this and the batch's progress bar import rich."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from claude_runner.runs.files import single_line

_COLOURS = {
    **dict.fromkeys(("finished", "ok"), "green"),
    **dict.fromkeys(("starting", "running"), "cyan"),
    **dict.fromkeys(("failed", "lost", "refused"), "red"),
    **dict.fromkeys(("stalled", "timed-out", "interrupted", "changed"), "yellow"),
}
_LEAST_FOR_THE_LAST = 20


def terminal() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], width: int, *, wrap: bool = False
) -> Table:
    """The second column is a state, and the last takes what room is left.

    On a narrow terminal the columns between them go, rightmost first, so the first stays whole.
    """
    cells = [[Text(single_line(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    shown = list(range(len(headings)))
    while len(shown) > 2 and _room(widths, shown, width) < min(_LEAST_FOR_THE_LAST, widths[-1]):
        shown.pop(-2 if len(shown) > 3 else -1)
    result = Table(box=None, pad_edge=False, header_style="bold")
    for column in shown[:-1]:
        result.add_column(headings[column], no_wrap=True)
    room = max(1, _room(widths, shown, width))
    result.add_column(
        headings[shown[-1]],
        no_wrap=not wrap,
        max_width=room,
        overflow="fold" if wrap else "ellipsis",
    )
    for row in cells[1:]:
        row[1].stylize(_COLOURS.get(row[1].plain.partition(" ")[0], "dim"))
        result.add_row(*(row[column] for column in shown))
    return result


def _room(widths: list[int], shown: list[int], width: int) -> int:
    return width - sum(widths[column] + 2 for column in shown[:-1])


def print_labelled(lines: list[tuple[str, str, str]]) -> None:
    """Each line is a label, its style and plain text."""
    screen = terminal()
    with screen:
        for label, style, text in lines:
            screen.print(Text.assemble((label, style), text), soft_wrap=True)
