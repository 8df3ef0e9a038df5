"""Writing CSV in which the user's text stays text."""

import csv
import io
from collections.abc import Iterable
from typing import Any


def to_csv(rows: Iterable[Iterable[Any]]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return stream.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, but not after an apostrophe."""
    if isinstance(value, float):
        return f"{value:.10g}"
    starts = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if starts else value
