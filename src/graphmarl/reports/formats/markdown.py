"""Markdown, as GitHub renders it."""

import re
from collections.abc import Iterator, Sequence

from graphmarl.reports.document import Section
from graphmarl.reports.tables import Table, TableCell


def escape_markdown(text: str) -> str:
    """An underscore inside a word is not markup, so names such as 8m_vs_9m stay readable."""
    inline_markup = r"[\\`*\[\]<>&|~$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
    text = re.sub(inline_markup, r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", text)  # which would start a list


def render(title: str, sections: Sequence[Section]) -> str:
    blocks = [block for section in sections for block in _render_section(section)]
    return "\n\n".join([f"# {escape_markdown(title)}", *blocks]) + "\n"


def _render_section(section: Section) -> Iterator[str]:
    yield f"## {escape_markdown(section.title)}"
    for table, caption in section.iterate_tables():
        yield from filter(None, (f"### {escape_markdown(table.title)}", escape_markdown(caption), _render_table(table)))
    for heading, lines in section.lists.items():
        yield from (f"### {heading}", "\n".join(f"- {escape_markdown(line)}" for line in lines))
    yield from (f"![{figure.name}]({figure.name}.png)" for figure in section.figures)


def _render_table(table: Table) -> str:
    rows = [list(map(escape_markdown, table.header)), ["---"] * len(table.header)]
    rows += [[escape_markdown(title), *map(_render_cell, cells)] for title, cells in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _render_cell(cell: TableCell) -> str:
    return "<br>".join([f"**{cell.text}**" if cell.is_best else cell.text, *cell.details])
