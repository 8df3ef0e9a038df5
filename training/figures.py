"""Writing a Matplotlib figure."""

import io
import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..errors import SettingError
from .folder import new_file


def literal(text: Any) -> str:
    """The user's text, short and printable, and never read as a formula."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    return (shown if len(shown) <= 48 else shown[:47] + "…").replace("$", r"\$")


def figure_bytes(figure: Figure, kind: str) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format=kind, dpi=120, metadata={"Title": "Drawn by Canter"})
    return stream.getvalue()


def save_figure(figure: Figure, path: str | Path) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SettingError(f"a picture must end in .png, .svg or .pdf, unlike {path}")
    with new_file(path) as file:
        file.write(figure_bytes(figure, path.suffix.lower()[1:]))
