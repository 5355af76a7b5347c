"""Tells what time it is, and whether that can be trusted.

A Pi boots without the time. Everything is measured in monotonic seconds, and gets a date only once
the network, a clock module or the user has supplied one since the last boot.
"""

import ctypes
import time
from contextlib import suppress
from pathlib import Path

from gateway.errors import HerdgateError, with_command
from gateway.i18n import _
from gateway.store.database import Database
from gateway.store.metadata import read_metadata, write_metadata
from gateway.store.summaries import has_only_summaries

EARLIEST_PLAUSIBLE = 1_767_225_600  # 2026-01-01; a clock module with a flat battery starts earlier
LATEST_PLAUSIBLE = 4_102_444_800  # 2100-01-01
MODULE_TOLERANCE_S = 120
SUMMARISED_AHEAD_S = 86_400  # A time just before such days would soon run into them.
TIME_ERROR = 5  # what adjtimex answers while nothing disciplines the clock
TIMEX_BYTES = 512  # more than `struct timex` needs; all zeros asks without changing anything


class Clock:
    """The machine's clock. Simulations and tests override what it reads."""

    def boot(self) -> str:
        """Returns an id that changes whenever the machine restarts."""
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def monotonic(self) -> float:
        """Returns seconds on a clock that is never set."""
        return time.monotonic()

    def system_time(self) -> float:
        """Returns the system's UTC seconds, which may be wrong."""
        return time.time()

    def listening_since(self) -> float:
        """Returns the monotonic time from which a gateway that starts now counts silence."""
        return self.monotonic()

    def time_source(self) -> str | None:
        """Returns where the system time comes from, or None if it cannot be trusted."""
        if _synchronised():
            return "network"
        if self.system_time() < EARLIEST_PLAUSIBLE:
            return None
        if not Path("/proc/device-tree").exists():
            return "computer"  # a PC has a clock battery, and a virtual machine has its host
        with suppress(OSError):
            # A Pi 5 has a clock module but seldom its battery; then the two times differ.
            module_time = int(Path("/sys/class/rtc/rtc0/since_epoch").read_text())
            if abs(module_time - self.system_time()) < MODULE_TOLERANCE_S:
                return "clock module"
        return None

    def reading(self, db: Database) -> tuple[str, float] | None:
        """Returns the time's source and UTC less monotonic time, or None if it is not known.

        A system time among the days that are kept only as summaries is not believed. The time
        then runs on from where it was, if this boot has known it.
        """
        source, offset_s = self.time_source(), self.system_time() - self.monotonic()
        known = read_metadata(db, "clock", {})
        is_possible = not is_summarised(db, self.system_time())
        if known.get("boot") == self.boot():
            if known["source"] == "user" and not (source == "network" and is_possible):
                return "user", known["offset_s"]
            # The system time stays good when the network goes again.
            source = source or known["source"]
            if not is_possible and "offset_s" in known:
                offset_s = known["offset_s"]
                is_possible = not is_summarised(db, self.monotonic() + offset_s)
        return (source, offset_s) if source and is_possible else None

    def now(self, db: Database) -> float | None:
        """Returns UTC seconds, or None if the time is not known."""
        reading = self.reading(db)
        return None if reading is None else self.monotonic() + reading[1]

    def require_now(self, db: Database) -> float:
        """Returns UTC seconds, or raises an error that says how to set the time."""
        now = self.now(db)
        if now is None:
            raise HerdgateError(
                with_command(
                    _(
                        "The gateway has not learned the time since it started. Set it on the barn "
                        "page."
                    ),
                    "`herdgate clock set` does the same.",
                )
            )
        return now

    def remember(self, db: Database, source: str, offset_s: int) -> None:
        """Records, within a transaction, that the system time was trusted in this boot."""
        if source != "user":
            write_metadata(
                db, "clock", {"boot": self.boot(), "source": source, "offset_s": offset_s}
            )

    def set(self, db: Database, now: float) -> None:
        """Stores a typed time, within a transaction. It holds until the next boot."""
        if not EARLIEST_PLAUSIBLE < now < LATEST_PLAUSIBLE:
            raise HerdgateError(_("That cannot be the time now: check its year."))
        if self.time_source() == "network" and not is_summarised(db, self.system_time()):
            raise HerdgateError(
                _("The gateway has the time from the network; it needs no setting.")
            )
        offset_s = now - self.monotonic()
        write_metadata(db, "clock", {"boot": self.boot(), "source": "user", "offset_s": offset_s})


def is_summarised(db: Database, at: float) -> bool:
    """Returns whether a time lies among the days whose summaries new tracks would replace."""
    return has_only_summaries(db, int(at), int(at) + SUMMARISED_AHEAD_S)


def _synchronised() -> bool:
    if Path("/run/systemd/timesync/synchronized").exists():
        return True
    state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(TIMEX_BYTES))
    return 0 <= state < TIME_ERROR
