"""Replacing a file all at once or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_target(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` leads to, if it can be written."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of {path} does not exist. Create it, or choose another path.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device. Pass the name of a file.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(f"{path} or its folder is read-only. Choose another path.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` if the block ends without an error."""
    target = check_target(path)
    # A folder, because a temporary file would be readable by its owner alone.
    with tempfile.TemporaryDirectory(prefix=".sincell_sc-", dir=target.parent) as folder:
        draft = Path(folder) / target.name
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
