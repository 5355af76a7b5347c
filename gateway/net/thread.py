"""Runs a second thread and event loop, for all that faces the network.

A dead uplink or a slow browser can hold up nothing on the collars' loop. It keeps real time even
when that loop runs simulated time.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from gateway.reason import Reason

log = logging.getLogger(__name__)

T = TypeVar("T")
Service = Callable[[], Coroutine[Any, Any, None]]

RESTART_AFTER_S = 30
ASK_EVERY_S, HUNG_AFTER_S = 20, 120
SHUTDOWN_TIMEOUT_S = 10


class NetworkThread:
    """The network thread runs services, and restarts those that fail."""

    def __init__(self) -> None:
        self.problems: dict[str, Reason | None] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="network", daemon=True)
        self._services: list[asyncio.Task[None]] = []
        self._answered_at = time.monotonic()
        self._thread.start()

    def keep_running(self, name: str, service: Service) -> None:
        """Starts a service. If it fails, that is reported and it starts again."""
        self.problems[name] = None
        self._loop.call_soon_threadsafe(
            lambda: self._services.append(self._loop.create_task(self._supervise(name, service)))
        )

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Runs a coroutine on the thread's event loop, from any thread."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def is_responsive(self) -> bool:
        """Returns whether the event loop has answered lately, and now and then asks it again."""
        silent_s = time.monotonic() - self._answered_at
        if silent_s >= ASK_EVERY_S:
            self._loop.call_soon_threadsafe(self._answer)
        return silent_s < HUNG_AFTER_S

    def close(self) -> None:
        """Cancels the services, and waits a while for them to disconnect."""
        self.submit(self._shut_down())
        self._thread.join(SHUTDOWN_TIMEOUT_S)
        if not self._thread.is_alive():
            self._loop.close()

    def _answer(self) -> None:
        self._answered_at = time.monotonic()

    async def _supervise(self, name: str, service: Service) -> None:
        last = None
        while True:
            self.problems[name] = None
            try:
                return await service()
            except Exception as error:
                self.problems[name] = Reason(
                    "service-stopped", {"service": name, "error": str(error)}
                )
                if repr(error) != last and not isinstance(error, OSError):
                    log.exception("The %s failed.", name)
                last = repr(error)
            await asyncio.sleep(RESTART_AFTER_S)

    async def _shut_down(self) -> None:
        for task in self._services:
            task.cancel()
        await asyncio.gather(*self._services, return_exceptions=True)
        # Submitted work may still be waiting, and could not be cancelled once the loop is closed.
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for leftover in leftovers:
            leftover.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
        self._loop.stop()
