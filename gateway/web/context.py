"""What a view or a change works with: the site's shared state, and the farm at one moment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from gateway.errors import HerdgateError
from gateway.herd.cow import Cow, Sensor
from gateway.herd.days import DAY_S, local_day
from gateway.herd.summary import QUARTER_S, quarter_of
from gateway.i18n import _, audience, for_audience
from gateway.recordings.writer import RecordingFolder
from gateway.services.clock import Clock
from gateway.services.import_jobs import ImportJobs
from gateway.services.learning import Learner
from gateway.services.list_settings import DayLimits
from gateway.services.overview import place_of
from gateway.store.async_database import AsyncDatabase
from gateway.store.cows import all_cows, cows_named, find_groups
from gateway.store.dashboard import open_for_dashboard
from gateway.store.database import Database
from gateway.store.metadata import farm_zone
from gateway.store.recordings import FOLDER
from gateway.store.series import last_revision
from gateway.store.status import GatewayStatus
from gateway.store.summaries import recorded_span

T = TypeVar("T")
Json = dict[str, Any]  # Dates and times stay objects until a template or the encoder has them.


class NearbySensorLike(Protocol):
    """A sensor that the radio hears, as far as the page needs to know it."""

    @property
    def address(self) -> str:
        """Returns its Bluetooth address."""

    @property
    def kind(self) -> str:
        """Returns the name of its kind."""

    @property
    def rssi(self) -> int | None:
        """Returns its signal strength in dBm."""

    @property
    def age_s(self) -> float:
        """Returns the time since it was last heard."""


class RunningDaemon(Protocol):
    """The source of what is known only in the daemon's memory."""

    def status(self) -> GatewayStatus:
        """Returns the gateway's status, which is current even if the disk takes no writes."""

    async def nearby(self) -> Sequence[NearbySensorLike]:
        """Returns the sensors that have been heard lately."""


class RequestError(HerdgateError):
    """An error with an HTTP status other than 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NeedsConfirmation(RequestError):
    """A question. Its button sends the form again, with `answer` in the field `confirm`."""

    def __init__(self, question: str, button: str, answer: str = "true") -> None:
        super().__init__(409, question)
        self.button, self.answer = button, answer


class FollowUp(NamedTuple):
    """A further change that a message offers as a button."""

    path: str
    fields: Mapping[str, str] = {}


class ChangeResult(NamedTuple):
    """The outcome of a change."""

    message: str
    data: Json | None = None  # The API's response includes these fields.
    redirect: str | None = None  # Without one, the browser goes back to the page with the form.
    undo: FollowUp | None = None


class AppState:
    """What all requests share. Their SQL and rendering run on its threads, off the event loop.

    Reading and writing have a thread each, so that a page never waits for the write lock.
    """

    def __init__(
        self,
        data_dir: Path,
        clock: Clock,
        daemon: RunningDaemon,
        recordings_bytes: int,
        day_limits: DayLimits,
    ) -> None:
        self.data_dir, self.clock, self.daemon = data_dir, clock, daemon
        self.import_jobs, self.learner = ImportJobs(data_dir), Learner(data_dir)
        self._recordings_bytes, self.day_limits = recordings_bytes, day_limits
        self.connect = partial(open_for_dashboard, data_dir)
        # Opening takes under a millisecond, and leaves no cache in memory while nobody looks.
        self._reader = AsyncDatabase(self.connect, "page", keep_open=False)
        self._writer = AsyncDatabase(self.connect, "change", keep_open=False)
        # For each query, this holds the arguments and version that it last ran on, and its result.
        self.query_cache: dict[object, tuple[object, Any]] = {}

    async def read(self, work: Callable[["RequestContext"], T]) -> T:
        """Runs `work` on the reading thread, and returns its result."""
        return await self._reader.run(self.run_in_context, work)

    async def write(self, work: Callable[["RequestContext"], T]) -> T:
        """Runs `work` on the writing thread, and returns its result."""
        return await self._writer.run(self.run_in_context, work)

    def run_in_context(self, db: Database, work: Callable[["RequestContext"], T]) -> T:
        """Runs `work` on this thread, with its sentences' times in the farm's zone."""
        ctx = RequestContext(self, db)
        with for_audience(audience()._replace(zone=ctx.zone)):
            return work(ctx)

    def recordings(self) -> RecordingFolder:
        """Returns the folder of raw recordings as it is now."""
        return RecordingFolder(self.data_dir / FOLDER, self._recordings_bytes)


class RequestContext:
    """The farm as one request sees it."""

    def __init__(self, app_state: AppState, db: Database) -> None:
        self.app_state, self.db = app_state, db
        self.zone, self.status = farm_zone(db), app_state.daemon.status()
        self.now = app_state.clock.now(db)
        # A program is never asked a question that 0.1.0 did not ask it.
        self.from_browser = not audience().has_shell
        self.nearby: Sequence[NearbySensorLike] = ()

    def require_now(self) -> float:
        """Returns the time, or refuses the request while the time is unknown."""
        return self.app_state.clock.require_now(self.db)

    @cached_property
    def as_of(self) -> float:
        """Returns the time or, while that is unknown, the end of what was recorded before."""
        if self.now is not None:
            return self.now
        span = recorded_span(self.db)
        return span[1] + QUARTER_S - 1 if span else self.app_state.clock.system_time()

    @property
    def today(self) -> date:
        """Returns the farm's date."""
        return local_day(self.as_of, self.zone)

    @property
    def last_24h(self) -> tuple[int, int]:
        """Returns the 24 hours that end with this quarter-hour, to compare with a normal day."""
        until = quarter_of(self.as_of) + QUARTER_S
        return until - DAY_S, until

    def query_last_24h(self, query: Callable[[Database, int, int], T]) -> T:
        """Returns a query's result for the last 24 hours, which is cached until they change."""
        return self.cached(query, *self.last_24h, version=last_revision(self.db))

    def cached(self, query: Callable[..., T], *arguments: object, version: object) -> T:
        """Returns a query's result, and runs it only if its arguments or `version` have changed.

        Going over the whole herd takes most of a page's time, and the next page needs the same.
        """
        cache, key = self.app_state.query_cache, (arguments, version)
        if cache.get(query, [None])[0] != key:
            cache[query] = key, query(self.db, *arguments)
        result: T = cache[query][1]
        return result

    @cached_property
    def cows(self) -> dict[int, Cow]:
        """Returns every cow by her id, those who have left too."""
        return all_cows(self.db)

    def time(self, moment: float | None) -> datetime | None:
        """Returns UTC seconds as a time in the farm's zone."""
        return None if moment is None else datetime.fromtimestamp(int(moment), self.zone)

    def place(self, sensor: Sensor | None) -> str | None:
        """Returns which Pi heard the sensor last, on a farm that has more than one."""
        return place_of(sensor) if self.status.relays and sensor and sensor.heard_at else None

    def in_groups(self, cows: Iterable[Cow], lines: str) -> list[Cow]:
        """Returns the cows in the groups that are named one to a line, or all if none is."""
        groups = find_groups(self.db, lines.splitlines())
        return [cow for cow in cows if not groups or cow.group in groups]

    def find_cow(self, name: str) -> Cow:
        """Returns the cow with this permanent id or name, even if she has left."""
        for cow in cows_named(self.db, name):
            return cow
        raise RequestError(404, _("There is no cow {name!r}.", name=name))


def cow_fields(cow: Cow) -> Json:
    """Returns the fields by which every response names a cow."""
    return {"cow": cow.name, "cow_uid": cow.uid, "group": cow.group, "ear_tag": cow.ear_tag}
