"""Allocator settings. They hold for the whole process, so the program makes them and the library does not."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -3, -4, -8
_MIB = 2**20


def reuse_freed_memory() -> None:
    """Keeps freed memory, or each batch of quotes would fault in fresh pages. It must precede Polars and the core."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,oversize_threshold:0,dirty_decay_ms:5000")
    # The core would reserve a GiB at a time, all of which counts against a limit such as `ulimit -d`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "128MiB")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TOP_PAD, 64 * _MIB)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)


def keep_one_heap() -> None:
    """Takes every thread's arrays from one heap that never shrinks, for jobs that go through many large ones.

    Jobs that make many small ones on all cores would wait for its lock.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for setting, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 1024 * _MIB)):
            libc.mallopt(setting, value)
