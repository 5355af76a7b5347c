"""Keeps the daemon small. By default the C library holds half as much again in unused memory."""

import ctypes
import gc

_GLIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
LARGE_BLOCK_BYTES = 192 << 10
SPARE_BYTES = 4 << 20  # kept for the next batch


def limit_heap_growth() -> None:
    """Sets the allocator to keep little unused memory. Call it before any thread starts."""
    _GLIBC.mallopt(_M_ARENA_MAX, 1)  # with a heap each, every thread would keep its own peak
    # On the heap, each batch's freed megabytes are cut up by small blocks and not used again.
    _GLIBC.mallopt(_M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
    _GLIBC.mallopt(_M_TRIM_THRESHOLD, SPARE_BYTES)


def freeze_loaded_objects() -> None:
    """Excludes all objects so far from garbage collection. Call it after the imports.

    Searching them would hold up every thread for 60 ms at each full collection.
    """
    gc.collect()  # Or the garbage of the imports would be kept for good.
    gc.freeze()


def release_free_memory() -> None:
    """Returns the heap's unused memory to the system."""
    _GLIBC.malloc_trim(0)
