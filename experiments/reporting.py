"""`report`: runs as one page, one picture or one table."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import FileError, SettingError
from ..training.config import RunConfig
from ..training.folder import new_file
from . import page, tables
from .records import find_records
from .results import Results, analyse

_TABLES = {".csv": tables.as_csv, ".json": tables.as_json, ".md": tables.as_markdown}
_OURS = re.compile(rb'\A(env,agent,seeds,|{\n "results": |\| env \| agent \|)|Drawn by Canter')
SUFFIXES = (".html", ".png", ".svg", ".pdf", *_TABLES)


def report(
    *folders: str | Path, out: str | Path | None = "report.html", target: float | None = None
) -> Results:
    """Analyse every run at or below the folders, and write `out` in the format that it names.

    `target` is the score to time; by default the runs' `stop_at`, or Gymnasium's threshold.
    """
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in SUFFIXES:
        raise SettingError(f"a report must end in one of {', '.join(SUFFIXES)}, unlike {path}")
    records, problems = find_records(folders)
    if not records:
        raise FileError(problems[0] if problems else f"there is no run in {title_of(folders)}")
    if path and path.exists() and not (path.is_file() and _OURS.search(path.read_bytes())):
        raise FileError(f"{path} exists, and is not an earlier report: choose another name")
    results = analyse(records, RunConfig(stop_at=target).stop_at, problems)
    if path:
        write(results, path, title_of(folders))
    return results


def title_of(folders: Sequence[str | Path]) -> str:
    return ", ".join(map(str, folders[:3])) + ", ..." * (len(folders) > 3)


def write(results: Results, path: Path, title: str) -> None:
    suffix = path.suffix.lower()
    if suffix == ".html":
        content = page.html(page.page_data(results, title, page.embedder(results.notes)))
    elif suffix in _TABLES:
        content = _TABLES[suffix](results).encode()
    else:
        from ..training.figures import figure_bytes
        from .curves import curves

        content = figure_bytes(curves(results), suffix[1:])
    with new_file(path) as file:
        file.write(content)
