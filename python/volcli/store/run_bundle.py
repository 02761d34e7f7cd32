"""A run as one file: a zip of its folder."""

import zipfile
import zlib
from pathlib import Path

from volcli.core.atomic import discard_folder, replacing
from volcli.core.errors import DataError, StoreError
from volcli.store.home import locked
from volcli.store.runs import DAYS, LOG, MODEL, OUTCOME, RECORD, SNAPSHOTS, Run

# In the order written, so that a run counts as finished only when it is whole.
_FILES = (DAYS, LOG, SNAPSHOTS, MODEL, RECORD, OUTCOME)
_MOST_BYTES = 2**30


def write(run: Run, path: Path) -> None:
    """Writes a finished run as a zip file."""
    _verify(run)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in _FILES:
            archive.write(run.folder / name, f"{run.name}/{name}")


def read(path: Path) -> Run:
    """The run in a zip file, once it is in the store."""
    if not path.is_file():
        raise DataError(f"There is no file {path}.", "Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            folder = archive.namelist()[0].split("/")[0]
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise DataError(f"{path} unpacks to over 1 GiB, which no run does.", "Check the file.")
            contents = {name: archive.read(f"{folder}/{name}") for name in _FILES}
    except (zipfile.BadZipFile, zlib.error, LookupError, EOFError) as error:
        raise DataError(f"{path} is not a whole exported run.", "Write it again with `export_run()`.") from error
    run = Run(folder)
    with locked(run.lock):
        if run.is_finished:
            if (run.folder / MODEL).read_bytes() != contents[MODEL]:
                raise StoreError(
                    f"Another run is already named {run.name}.",
                    f"Remove it first with `remove_runs('{run.name}')`.",
                )
            return run
        try:
            for name, content in contents.items():
                with replacing(run.folder / name) as draft:
                    draft.write_bytes(content)
            _verify(run)
        except BaseException:
            discard_folder(run.folder)
            raise
    return run


def _verify(run: Run) -> None:
    """Reads every file, so that damage is refused. A user's own model can be read only where its class is defined."""
    run.require_finished()
    run.days()
    run.epochs()
    run.outcome()
    if run.model_class:
        run.load()
