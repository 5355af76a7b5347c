"""Defines what the radio reports about itself. Importing this does not load bleak."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gateway.reason import Reason

STARTING = Reason("bluetooth-starting")  # It is no fault unless it lasts.


class NearbySensor(NamedTuple):
    """A sensor that was heard recently."""

    address: str
    kind: str
    rssi: int | None  # dBm, of its last advertisement
    age_s: float  # since it was last heard; 0 while connected


@dataclass(frozen=True, slots=True)
class AdapterHealth:
    """The state of one adapter."""

    name: str
    connections: int
    slots: int | None  # unknown until it has refused a connection
    problem: Reason | None


@dataclass(frozen=True, slots=True)
class RadioHealth:
    """The state of the whole radio."""

    working: bool
    problem: Reason | None  # why not, or what is amiss although it works
    adapters: tuple[AdapterHealth, ...]
    waiting: tuple[str, ...]  # streaming sensors in range for which there is no connection
    rssi: Mapping[str, int]  # dBm, of each assigned sensor's last advertisement
    dropped_packets: int  # since the start, because nobody took them
