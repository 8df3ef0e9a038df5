"""Writing a Matplotlib figure to a file."""

from pathlib import Path

from matplotlib.figure import Figure

from ..errors import FileError, SettingError


def save_figure(figure: Figure, path: str | Path) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SettingError(f"a picture must end in .png, .svg or .pdf, unlike {path}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
