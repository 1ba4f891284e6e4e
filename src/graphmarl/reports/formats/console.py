"""The tables on a terminal."""

import itertools
import sys
from collections.abc import Sequence

import rich.table
from rich.console import Console
from rich.text import Text

from graphmarl.reports.document import Section
from graphmarl.reports.statistics import MIN_RANKED_SEEDS
from graphmarl.reports.tables import NEAR_BEST, Table, TableCell

_PIPE_WIDTH = 120
_MAX_TITLE_WIDTH, _CELL_WIDTH = 34, 16
_MAX_LIST_LINES = 10


def print_report(sections: Sequence[Section]) -> None:
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    for section in sections:
        for table in section.tables:
            console.print(_make_printable(f"{table.title}, on {section.title}"), style="bold")
            _print_table(console, table)
        if any(cell.is_best for table in section.tables for _, cells in table.rows for cell in cells):
            console.print(
                f"*: the best with {MIN_RANKED_SEEDS} seeds or more. ~: not significantly different from it.\n"
            )
        for heading, lines in section.lists.items():
            is_long = len(lines) > _MAX_LIST_LINES and lines != section.departure_notes
            shown_lines = [f"{len(lines)}. The report lists them."] if is_long else lines
            console.print(f"{heading}:", *(_make_printable(f"  {line}") for line in shown_lines), "", sep="\n")


def _print_table(console: Console, table: Table) -> None:
    """Columns that do not fit the terminal's width continue in another table."""
    title_width = min(max(len(title) for title, _ in [(table.header[0], None), *table.rows]), _MAX_TITLE_WIDTH)
    column_count = max((console.width - title_width) // _CELL_WIDTH, 1)
    for columns in itertools.batched(range(len(table.header) - 1), column_count, strict=False):
        output = rich.table.Table(box=None, pad_edge=False)
        output.add_column(_make_printable(table.header[0]), max_width=title_width, overflow="fold")
        for column in columns:
            output.add_column(_make_printable(table.header[column + 1]), overflow="fold")
        for title, cells in table.rows:
            output.add_row(_make_printable(title), *(_render_cell(cells[column]) for column in columns))
        console.print(output, "")


def _render_cell(cell: TableCell) -> Text:
    value = Text(f"{cell.text} *", style="bold") if cell.is_best else Text(cell.text.replace(NEAR_BEST, "~"))
    return Text("\n").join([value, *map(Text, cell.details)])


def _make_printable(text: str) -> str:
    """Replace control characters, which a terminal would interpret."""
    return "".join(character if character.isprintable() else " " for character in text)
