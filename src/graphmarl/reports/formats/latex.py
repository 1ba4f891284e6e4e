"""LaTeX tables, which need the packages booktabs and adjustbox."""

import re
from collections.abc import Sequence

from graphmarl.reports.document import Section
from graphmarl.reports.tables import NEAR_BEST, Table, TableCell

_ESCAPES = str.maketrans(
    {symbol: rf"\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}  # which would be arguments of a preceding \\
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        NEAR_BEST: r"$\approx$",
    }
)


def escape_latex(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"-(?=-)", "-{}", " ".join(printable.split()).translate(_ESCAPES))


def render(sections: Sequence[Section]) -> str:
    tables = [_render_table(section, *item) for section in sections for item in section.iterate_tables()]
    return "\n\n".join([r"% Needs \usepackage{booktabs,adjustbox}", *tables]) + "\n"


def _render_table(section: Section, table: Table, caption: str) -> str:
    rows = [" & ".join([escape_latex(title), *map(_render_cell, cells)]) + r" \\" for title, cells in table.rows]
    notes = escape_latex(" ".join(f"{note}." for note in table.notes))
    lines = [
        r"\begin{table*}[t]",
        r"\centering",
        rf"\caption{{{escape_latex(f'{table.title}, on {section.title}. {caption}')}}}",
        r"\smallskip",
        r"\begin{adjustbox}{max width=\textwidth, max totalheight=0.8\textheight}",
        rf"\begin{{tabular}}{{l{'c' * (len(table.header) - 1)}}}",
        r"\toprule",
        " & ".join(map(escape_latex, table.header)) + r" \\",
        r"\midrule",
        "\n\\addlinespace\n".join(rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        *([rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}"] if notes else []),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _render_cell(cell: TableCell) -> str:
    value, *details = (re.sub(r"-(?=\d)", "$-$", escape_latex(text)) for text in (cell.text, *cell.details))
    lines = [rf"\textbf{{{value}}}" if cell.is_best else value, *(rf"{{\scriptsize {line}}}" for line in details)]
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{r' \\[-3pt] '.join(lines)}\end{{tabular}}"
