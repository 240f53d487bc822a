"""Installs the patches, once. Outside a scope that intercepts, each of them only calls what it has replaced."""

from __future__ import annotations

import threading

from . import _aiohttp, _httpx, _imports, _requests, _threads

_lock = threading.RLock()
_installed = False


def install() -> None:
    global _installed
    if _installed:
        return
    with _lock:
        if _installed:
            return
        _threads.patch_threads()
        _imports.when_imported(
            {
                "httpx": _httpx.patch,
                "httpx2": _httpx.patch,
                "aiohttp": _aiohttp.patch,
                "requests": _requests.patch,
                "multiprocessing.pool": _threads.patch_thread_pool,
            }
        )
        _installed = True
