"""The Kaggle set of SPY chains, through kagglehub, which draws its own progress bar and resumes downloads."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from pathlib import Path
from types import ModuleType

from volcli.core.errors import DataError
from volcli.core.machine import require_extra
from volcli.core.watch import Watch
from volcli.ingest.downloads.series import ATTEMPTS

NAME = "dudesurfin/spy-options-eod-volatility-surface-2010-2023"
TERMS = "The Kaggle set repackages OptionsDX's quotes. Read the terms of both before you use or share it."
STALL_SECONDS = 60.0


def download_kaggle_set(watch: Watch) -> Path:
    """The folder in kagglehub's cache that holds the set, downloaded if it is not there yet."""
    kagglehub = require_extra("kagglehub", "kaggle", "Fetching the Kaggle set")
    logging.getLogger("kagglehub").setLevel(logging.ERROR)  # It logs to stdout, which is for results.
    problem = ""
    for attempt in range(ATTEMPTS):
        watch.cancel.wait(attempt)
        download = _watched_download(kagglehub, watch)
        if not download.done():
            # The stalled thread may wake and write, so a second download must not share its file.
            problem = f"nothing arrived for {STALL_SECONDS:.0f} seconds"
            break
        if (error := download.exception()) is None:
            return Path(download.result())
        problem = str(error).strip().split("\n")[0][:200].rstrip(".") or type(error).__name__
    raise DataError(
        f"The Kaggle set could not be fetched: {problem}.",
        f"Try again to resume, or download kaggle.com/datasets/{NAME} yourself and give it to `import_chains()`.",
    )


def _watched_download(kagglehub: ModuleType, watch: Watch) -> Future[str]:
    """A download that runs aside for as long as the cache keeps growing, as kagglehub's own has no time-out."""
    download: Future[str] = Future()

    def run() -> None:
        try:
            download.set_result(kagglehub.dataset_download(f"{NAME}/versions/2"))
        except Exception as error:  # It raises those of three libraries, and plain ValueError.
            download.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    cache, size, grew_at = Path(kagglehub.config.get_cache_folder()) / "datasets" / NAME, 0, time.monotonic()
    while wait([download], 0.2).not_done and time.monotonic() - grew_at < STALL_SECONDS:
        watch.check()
        try:
            now = sum(path.stat().st_size for path in cache.rglob("*"))
        except FileNotFoundError:
            continue
        size, grew_at = now, grew_at if now == size else time.monotonic()
    return download
