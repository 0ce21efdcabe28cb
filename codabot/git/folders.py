"""Reading and deleting in folders that a job may have filled with links and read-only files."""

import os
import shutil
import stat
from pathlib import Path


def remove_tree(path: Path) -> None:
    """Delete a file or a folder, including read-only ones. A link is deleted, never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def is_inside(folder: Path, name: str) -> bool:
    """Whether a relative name stays below a resolved folder, with no link or `..` on the way."""
    path = folder / name
    return folder in path.parents and os.path.realpath(path) == str(path)
