"""Defines an alert, which is one episode: it opens, is updated and closes."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Kind = Literal["heat", "health", "calving", "down", "herd", "heat-stress", "collar"]
Verdict = Literal["confirmed", "dismissed"]

# By how soon waiting costs something: a life, a calf, three weeks, some milk, some data.
KINDS: tuple[Kind, ...] = ("down", "calving", "heat", "health", "heat-stress", "herd", "collar")
SHORT_ID_CHARS = 8  # This is enough of an id to type.
# Conception is likeliest these hours after a heat's onset (3,420 cows, Freie Universität Berlin).
WINDOW_HOURS, BEST_HOURS = (7, 24), (13, 18)


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert:
    """An alert is a kind and a cause with their values. Its times are UTC seconds."""

    id: str = ""  # the same for the same episode, even if a restored backup raises it again
    kind: Kind
    cause: str = ""  # which sign of its kind, such as "silent" or "battery"
    subject: str = ""  # the sensor's address, the relay or the group, where it is about one
    cow_id: int | None = None
    cows: tuple[int, ...] = ()  # those that a herd, radio or relay alert stands for
    onset: int  # when the change began
    raised: int = 0
    updated: int = 0
    closed: int | None = None
    urgent: bool = False  # worth waking someone for
    strength: int = 50  # from 1 to 100, within its kind
    # These are its measurements, as JSON. They are rounded as shown, so that noise is no update.
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)
    score: float | None = None  # what its rule compared with `threshold`
    threshold: float | None = None
    saved_seen: str = ""  # the sentences of an alert that 0.1.0 stored
    saved_advice: str = ""
    inseminate_from: int | None = None
    inseminate_until: int | None = None
    verdict: Verdict | None = None
    verdict_by: str = ""  # who gave it, if they had a name
    revision: int = 0  # set by the store

    def is_about(self, cow_id: int) -> bool:
        """Returns whether it is this cow's alert, or lists her."""
        return cow_id == self.cow_id or cow_id in self.cows

    def concerns(self, cow_ids: Container[int]) -> bool:
        """Returns whether it is about one of these cows, or about the whole farm."""
        named = self.cows if self.cow_id is None else (self.cow_id,)
        return not named or any(cow_id in cow_ids for cow_id in named)

    @property
    def needs_action(self) -> bool:
        """Returns whether it is a thing to do, and not a heat that is only put on record."""
        return self.kind != "heat" or self.cause not in ("served", "early", "do-not-breed")

    @property
    def is_sensor_state(self) -> bool:
        """Returns whether it comes from a sensor's state, and not from her summaries."""
        return self.kind == "collar" and self.cause != "motionless"

    @property
    def rank(self) -> tuple[bool, bool, int, int, int]:
        """Returns a key that sorts the most pressing first, and confirmed alerts last."""
        answered = self.verdict is not None
        return answered, not self.urgent, KINDS.index(self.kind), -self.strength, self.raised


class TrackRecord(NamedTuple):
    """A track record counts one kind's alerts on a farm, and the farmer's verdicts on them."""

    raised: int
    confirmed: int
    dismissed: int

    @property
    def right_percent(self) -> int | None:
        """Returns the share of answered alerts that were confirmed, or None if none was."""
        answered = self.confirmed + self.dismissed
        return round(100 * self.confirmed / answered) if answered else None


class NormalRange(NamedTuple):
    """A range holds a cow's usual minutes in a wholly observed day, or her mean activity."""

    low: float
    usual: float
    high: float
