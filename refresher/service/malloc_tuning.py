"""glibc keeps freed memory for later, which in a process with many threads adds up."""

import ctypes
import platform

M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_between_threads() -> None:
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def give_back() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
