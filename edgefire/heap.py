"""How glibc manages this process's memory. Other C libraries are left as they are."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_NEVER = -1


def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so each step would fault its activations in anew."""
    _set(_M_MMAP_MAX, 0)
    _set(_M_TRIM_THRESHOLD, _NEVER)


def share_one_heap() -> None:
    """Each thread would keep a heap of its own, and each reconnection starts a decoder's."""
    _set(_M_ARENA_MAX, 1)


def _set(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
