"""Decodes a stock RuuviTag (data format 5), worn by a cow or hung up as the barn's thermometer."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from gateway.collars.beacon import BeaconDecoder, Reading, charge_percent
from gateway.collars.sensor import Advertisement, Climate, Decoded, Packet, SensorKind

COMPANY_ID = 0x0499
DATA_FORMAT = 5
# Format, temperature, humidity, (pressure), x, y, z in mg, power, (movements), sequence, (address).
LAYOUT = struct.Struct(">BhH2x3hHxH6x")
CELSIUS_PER_COUNT = 0.005
HUMIDITY_PERCENT_PER_COUNT = 0.0025
# A missing value is sent as an extreme one, which falls outside these too.
COLDEST_C, HOTTEST_C = -40.0, 85.0
WETTEST_PERCENT = 110.0  # A misted sensor reads a little over 100.
MISSING_MG, MISSING_SEQUENCE = -0x8000, 0xFFFF
POWER_BITS = 5  # These hold the transmit power, under the battery's millivolts.
LOWEST_MV = 1600
MISSING_MV = LOWEST_MV + 2047


def read_frame(data: bytes) -> Reading | None:
    """Returns the acceleration, battery and sequence number, or None if there is no such frame."""
    if not _is_format_5(data):
        return None
    _, _, _, x, y, z, power, sequence = LAYOUT.unpack(data)
    if MISSING_MG in (x, y, z):
        return None
    return Reading(
        (x / 1000, y / 1000, z / 1000),
        _battery(power),
        None if sequence == MISSING_SEQUENCE else sequence,
    )


class ThermometerDecoder:
    """This decoder turns one tag's advertisements into readings of the climate."""

    def __init__(self) -> None:
        self._newest = Packet(-math.inf, b"")

    def decode(self, packets: Sequence[Packet], *, last: bool = False) -> Decoded:
        """Returns each new reading once, and the battery's charge."""
        readable = sorted(packet for packet in packets if _is_format_5(packet.data))
        decoded = Decoded(bad_packets=len(packets) - len(readable))
        seen = {self._newest.data}  # Each measurement is sent twice, and heard by several Pis.
        for packet in readable:
            if packet.data in seen or packet.heard_at <= self._newest.heard_at:
                continue
            seen.add(packet.data)
            self._newest = packet
            _, temperature, humidity, *_, power, _ = LAYOUT.unpack(packet.data)
            celsius = temperature * CELSIUS_PER_COUNT
            percent = humidity * HUMIDITY_PERCENT_PER_COUNT
            if COLDEST_C <= celsius <= HOTTEST_C and percent <= WETTEST_PERCENT:
                decoded.climate.append(Climate(packet.heard_at, celsius, min(percent, 100.0)))
            else:
                decoded.bad_packets += 1
            if (charge := _battery(power)) is not None:
                decoded.battery_percent = charge
        return decoded

    def mark(self, run: int, time_s: float) -> None:
        """Returns no position, as the tag keeps nothing."""


@lru_cache(maxsize=512)
def _battery(power: int) -> float | None:
    millivolts = LOWEST_MV + (power >> POWER_BITS)
    return None if millivolts == MISSING_MV else charge_percent(millivolts)


def _is_format_5(data: bytes) -> bool:
    return len(data) == LAYOUT.size and data[0] == DATA_FORMAT


def _recognises(advertisement: Advertisement) -> bool:
    return _is_format_5(advertisement.manufacturer_data.get(COMPANY_ID, b""))


KIND = SensorKind(
    "ruuvi", "advertising", _recognises, lambda: BeaconDecoder(read_frame), company_id=COMPANY_ID
)
# A worn tag's temperature is the cow's and not the barn's, so only this one reports the climate.
THERMOMETER = replace(KIND, decoder=ThermometerDecoder, worn=False)
