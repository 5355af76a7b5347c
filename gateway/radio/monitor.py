"""Turns a radio's health into what is reported, on a gateway and on a relay alike."""

from gateway.messages.problems import combine
from gateway.radio.health import STARTING, AdapterHealth, RadioHealth
from gateway.reason import Reason

DEAD_AFTER_S = 300  # the radio recovers from most faults by itself sooner


class RadioMonitor:
    """A radio's state and problem, and how long it has been out of order."""

    def __init__(self, now: float) -> None:
        self.state = Reason("radio-starting")  # its adapters and their connections
        self.problem: Reason | None = None
        self.fault: Reason | None = None  # why it has not worked for DEAD_AFTER_S
        self._worked_at = now

    def note(self, health: RadioHealth, now: float) -> None:
        """Takes in the radio's latest health."""
        if health.working:
            self._worked_at = now
        adapters = combine(map(_adapter_state, health.adapters), "; ")
        self.state = adapters or Reason("radio-without-adapter")
        self.problem = _problem(health)
        self.fault = health.problem if now - self._worked_at > DEAD_AFTER_S else None


def _adapter_state(adapter: AdapterHealth) -> Reason:
    values = {"adapter": adapter.name, "connections": adapter.connections, "slots": adapter.slots}
    return Reason("adapter-state-with-limit" if adapter.slots else "adapter-state", values)


def _problem(health: RadioHealth) -> Reason | None:
    if health.problem and health.problem != STARTING:
        return Reason("bluetooth", {"cause": health.problem})
    if health.waiting:
        return Reason("no-connection-free", {"addresses": ", ".join(health.waiting)})
    return None
