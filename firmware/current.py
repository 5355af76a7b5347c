"""Works out the tag's mean current from the emulator's counts.

The figures hold at 3 V and 25 °C. They are from the data sheets of the nRF52832 and the LIS2DH12,
except where they are marked as assumed.
"""

from typing import NamedTuple

CELL_MAH = 1000  # a CR2477
STEADY_UA = {
    "sleep, with the clock and all RAM": 2.0,
    "accelerometer at 10 Hz": 4.0,
    "other sensors and leakage": 2.0,  # assumed
}
CPU_UA_PER_MHZ, CPU_MHZ, CYCLES_PER_INSTRUCTION = 58, 64, 1.5  # The cycles are assumed.
SPI_BYTE_S = 1e-6  # the processor waits for each byte, which takes the emulator no time
TRANSMIT_UA = 9300  # The whole chip takes 7.1 mA at 0 dBm, and an assumed 2.2 mA more at +4 dBm.
RADIO_ON_OFF_S, AIR_BYTE_S = 46e-6, 8e-6
ADVERTISEMENT_START_UC = 4.2  # assumed, to start the crystal and the regulators and wake twice


class Counts(NamedTuple):
    """What the tag did in a stretch of emulated time."""

    seconds: float
    instructions: int
    spi_bytes: int
    advertisements: int
    transmissions: int  # three for each advertisement
    air_bytes: int


def mean_currents_ua(counts: Counts) -> dict[str, float]:
    """Returns each part's share of the mean current."""
    radio_s = counts.transmissions * RADIO_ON_OFF_S + counts.air_bytes * AIR_BYTE_S
    charges_uc = {
        "instructions": counts.instructions * CYCLES_PER_INSTRUCTION * CPU_UA_PER_MHZ / 1e6,
        "waiting for the SPI": counts.spi_bytes * SPI_BYTE_S * CPU_UA_PER_MHZ * CPU_MHZ,
        "transmitting": radio_s * TRANSMIT_UA,
        "starting each advertisement": counts.advertisements * ADVERTISEMENT_START_UC,
    }
    return STEADY_UA | {part: charge / counts.seconds for part, charge in charges_uc.items()}
