"""A table of text, as the page and the terminal both show it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. The others are figures, which must never be cut."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    spare: tuple[str, ...] = ()  # columns that may be left out, in turn, where there is no room

    def add_column(self, name: str, cells: list[str]) -> None:
        for row, cell in zip([self.header, *self.rows], [name, *cells], strict=True):
            row.append(cell)
