"""The store's folder, and the names that may stand in it."""

import os
import re
from pathlib import Path

from platformdirs import user_data_path

from volcli.domain.errors import UsageError

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,78}[A-Za-z0-9_-])?")


def home() -> Path:
    override = os.environ.get("VOLCLI_HOME")
    return Path(override).expanduser() if override else user_data_path("volcli", appauthor=False)


def checked_name(kind: str, name: str) -> str:
    """The name in lower case, so that it means the same on every file system."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a {kind}.",
            "Use up to 80 letters, digits, dots, dashes and underscores, starting with a letter or digit.",
        )
    return name.lower()
