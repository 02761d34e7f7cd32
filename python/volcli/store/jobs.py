"""Commands that run on their own, and outlive the terminal that started them."""

import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from volcli.core.errors import StoreError
from volcli.store.home import Format, checked_name, home, is_locked, locked
from volcli.store.process import ask_to_stop, lower_priority, this_process

_SECONDS_TO_START = 30
_SECONDS_REPORTED = 24 * 3600
_SECONDS_KEPT = 7 * 24 * 3600
_STATUS_OF_EXIT = {0: "finished", 130: "stopped"}


@dataclass(frozen=True)
class JobStatus:
    """Where a detached job stands."""

    job: str
    """The job's name."""
    arguments: list[str]
    """Its command line, after `volcli`."""
    status: str
    """`running`, `finished`, `stopped`, `failed`, or `dead` if it was killed."""
    message: str
    """The end of its log, while it runs or if it failed."""
    log: str
    """The path of its log."""


class DetachedJob:
    """A job's files in the store."""

    def __init__(self, name: str) -> None:
        self.name = checked_name("job", name)
        self._file = home() / "jobs" / f"{self.name}.json"
        self._log, self._lock = self._file.with_suffix(".log"), self._file.with_suffix(".lock")
        self._format = Format(1, "Delete it.")

    @property
    def exists(self) -> bool:
        return self._file.exists()

    @classmethod
    def start(cls, arguments: Sequence[str]) -> "DetachedJob":
        _remove_jobs(lambda status, age: status != "running" and age > _SECONDS_KEPT)
        job = cls(f"job-{secrets.token_hex(3)}")
        job._format.write_json(job._file, {"arguments": list(arguments)})
        with job._log.open("wb") as log:
            # -P keeps a stray volcli.py in the working folder from being run in its place.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "volcli"],
                env=os.environ | {"VOLCLI_JOB": job.name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return job

    def carry_out(self, main: Callable[[list[str]], None]) -> None:
        """Runs the command, in the job's own process."""
        lower_priority()
        with locked(self._lock):
            record, code = self._format.read_json(self._file), 1
            record |= this_process()
            self._format.write_json(self._file, record)
            try:
                main(record["arguments"])
            except SystemExit as ending:
                code = int(ending.code or 0)
            finally:
                self._format.write_json(self._file, record | {"exit": code})

    def status(self) -> JobStatus:
        # The lock is looked at first: a job writes its exit before it lets go.
        held, record = is_locked(self._lock), self._format.read_json(self._file)
        if "exit" in record:
            status = _STATUS_OF_EXIT.get(record["exit"], "failed")
        else:
            starting = "process" not in record and self.age() < _SECONDS_TO_START
            status = "running" if held or starting or is_locked(self._lock) else "dead"
        return JobStatus(self.name, record["arguments"], status, self._last_words(status), str(self._log))

    def _last_words(self, status: str) -> str:
        """The end of its log: the progress of one that runs, or the cause and the next step of one that failed."""
        if status not in ("running", "failed") or not self._log.exists():
            return ""
        lines = self._log.read_text(errors="replace").splitlines()
        return " ".join(lines[-2:] if status == "failed" else lines[-1:])

    def age(self) -> float:
        return time.time() - self._file.stat().st_mtime

    def stop(self) -> None:
        while (status := self.status().status) == "running" and "process" not in self._format.read_json(self._file):
            time.sleep(0.05)
        if status != "running":
            raise StoreError(f"{self.name} is {status}, not running.", "See `list_runs()`.")
        ask_to_stop(self._format.read_json(self._file))

    def remove(self) -> None:
        for path in (self._file, self._log, self._lock):
            path.unlink(missing_ok=True)


def _jobs() -> list[tuple[DetachedJob, JobStatus, float]]:
    """The jobs with their ages, oldest first. Another process may remove one meanwhile."""
    found = []
    for path in (home() / "jobs").glob("job-*.json"):
        with suppress(StoreError, FileNotFoundError):
            job = DetachedJob(path.stem)
            found.append((job, job.status(), job.age()))
    return sorted(found, key=lambda entry: -entry[2])


def _remove_jobs(is_unwanted: Callable[[str, float], bool]) -> int:
    unwanted = [job for job, status, age in _jobs() if is_unwanted(status.status, age)]
    for job in unwanted:
        job.remove()
    return len(unwanted)


def dismiss_jobs() -> int:
    """Deletes the detached jobs that failed or died, with their logs, and returns how many."""
    return _remove_jobs(lambda status, _: status in ("failed", "dead"))


def open_jobs() -> list[JobStatus]:
    """The jobs that are running, or that failed or died in the last day and were not run again."""
    latest: dict[object, JobStatus] = {}
    for job, status, age in _jobs():
        if status.status == "running":
            latest.pop(tuple(status.arguments), None)
            latest[job.name] = status
        elif age < _SECONDS_REPORTED:
            latest[tuple(status.arguments)] = status
    return [status for status in latest.values() if status.status in ("running", "failed", "dead")]
