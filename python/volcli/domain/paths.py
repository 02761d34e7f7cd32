"""Paths as users write them."""

import os
from pathlib import Path


def user_path(path: Path | str) -> Path:
    """With `~` expanded. `Path.expanduser` would raise on a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
