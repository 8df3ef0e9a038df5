"""The version of the files that Canter stores, and the errors for those that it cannot read."""

from pathlib import Path
from typing import Any

from .errors import FileError

FORMAT = 2


def check_format(path: Path, found: Any) -> None:
    if int(found) > FORMAT:
        raise FileError(f"{path} has format {found}, and this Canter reads up to {FORMAT}: upgrade")


def damaged(path: Path, what: str, error: Exception) -> FileError:
    detail = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
    return FileError(f"{path} is damaged or is not a Canter {what}: {detail[:200]}")
