"""Gives the gateway a clock that follows a simulation's event loop."""

import asyncio

from gateway.services.clock import Clock


class SimulatedClock(Clock):
    """A clock that reads `now` when it is made, and then advances with the loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, now: float) -> None:
        self._loop, self._offset_s = loop, now - loop.time()

    def boot(self) -> str:
        """Returns an id of this simulation, whose loop's time says nothing about another's."""
        return f"simulation from {self._offset_s}"

    def monotonic(self) -> float:
        """Returns the loop's time."""
        return self._loop.time()

    def system_time(self) -> float:
        """Returns the simulated UTC seconds."""
        return self._loop.time() + self._offset_s

    def listening_since(self) -> float:
        """Returns a time long ago, because the gateway heard all of the simulated past."""
        return -self._offset_s  # it heard all of the simulated past

    def time_source(self) -> str:
        """Returns "simulation", so that the time counts as known."""
        return "simulation"
