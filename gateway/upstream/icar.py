"""Posts ICAR resources to herd software, through the standard's batch paths."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from http import HTTPStatus

from pydantic import BaseModel, TypeAdapter, ValidationError
from typing_extensions import override

from gateway.herd.days import HOUR_S
from gateway.messages.problems import verbatim
from gateway.store.alerts import alerts_after
from gateway.store.cows import all_cows
from gateway.store.database import Database
from gateway.store.metadata import farm_zone
from gateway.store.outbox import Stream, hours_after
from gateway.store.summaries import totals
from gateway.upstream.batch_sender import Answers, BatchSender, RecordRefused
from gateway.upstream.http_client import HttpClient
from gateway.upstream.icar_resources import ATTENTION, HEAT, SUMMARY, alert_resources, hour_resource
from gateway.upstream.link import DeliveryError, DestinationContext, Throttled
from gateway.upstream.records import Json, encode
from gateway.upstream.settings import IcarDestination

COLLECTIONS = {SUMMARY: "observation-summary-metrics", HEAT: "heats", ATTENTION: "attention-events"}
MAX_BATCH_RECORDS = 200  # an hour's resource is three times the size of our own record
TRANSIENT_STATUSES = (
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
)


class _ItemMessage(BaseModel):
    """A message is what the server says about one resource."""

    severity: str | None = None
    status: int | None = None
    title: str | None = None
    detail: str | None = None

    @property
    def is_error(self) -> bool:
        """Returns whether the resource was not taken."""
        if self.severity is None:
            return (self.status or 0) >= HTTPStatus.BAD_REQUEST
        return self.severity.lower() == "error"


class _ItemMeta(BaseModel):
    """This identifies the resource that a result is about."""

    sourceId: str | None = None


class _ItemResult(BaseModel):
    """This is the part of icarBatchResult that says which resource failed, and why."""

    meta: _ItemMeta | None = None
    messages: list[_ItemMessage] | None = None


_RESULTS = TypeAdapter(list[_ItemResult])


class IcarLink(BatchSender[list[Json]]):
    """This link posts hourly totals and events, and follows the answer for each item."""

    def __init__(self, destination: IcarDestination, context: DestinationContext) -> None:
        super().__init__(context, MAX_BATCH_RECORDS)
        self._destination = destination
        self._client = HttpClient(destination)
        self._path = ("batches", "locations", destination.location_scheme, destination.location_id)
        # An alert that names many cows may be more than a throttling server takes in one go.
        self._taken: dict[Stream, set[tuple[int, str]]] = defaultdict(set)

    @override
    def pack(self, db: Database, stream: Stream, after: int, limit: int) -> dict[int, list[Json]]:
        if stream == "alerts":
            alerts = alerts_after(db, after, limit)
            cows = all_cows(db) if alerts else {}
            return {
                a.revision: alert_resources(self._destination, a, cows, farm_zone(db))
                for a in alerts
            }
        hours = hours_after(db, after, limit)
        cows = all_cows(db) if hours else {}
        packed = {}
        for start, cow_id, revision in hours:
            total = next(iter(totals(db, start, start + HOUR_S, cow_id)), None)
            packed[revision] = [
                hour_resource(self._destination, cows[cow_id], start, total, revision)
            ]
        return packed

    @override
    async def deliver(
        self, stream: Stream, bodies: dict[int, list[Json]], answers: Answers
    ) -> None:
        by_collection: dict[str, list[tuple[int, Json]]] = defaultdict(list)
        for revision, resources in bodies.items():
            for resource in resources:
                collection = COLLECTIONS[resource["resourceType"]]
                if collection in self._destination.collections and (
                    _key(revision, resource) not in self._taken[stream]
                ):
                    by_collection[collection].append((revision, resource))
        open_count = Counter(key for entries in by_collection.values() for key, _ in entries)
        answers |= dict.fromkeys(bodies.keys() - open_count.keys())
        refusals: dict[int, str] = {}

        def note(revision: int, resource: Json, refusal: str | None) -> None:
            if refusal:
                refusals[revision] = refusal
            elif len(bodies[revision]) > 1:
                self._taken[stream].add(_key(revision, resource))
            open_count[revision] -= 1
            if not open_count[revision]:
                answers[revision] = refusals.get(revision)

        for collection, entries in sorted(by_collection.items(), reverse=True):  # heats first
            for first in range(0, len(entries), MAX_BATCH_RECORDS):  # an alert may name every cow
                await self._post(collection, entries[first : first + MAX_BATCH_RECORDS], note)
        self._taken[stream].clear()

    @override
    async def test(self) -> None:
        await self._client.post_empty_batch(*self._path, max(self._destination.collections))

    @override
    async def close(self) -> None:
        await self._client.close()

    async def _post(
        self,
        collection: str,
        entries: Sequence[tuple[int, Json]],
        note: Callable[[int, Json, str | None], None],
    ) -> None:
        """Posts resources with their revisions, and notes each that is taken or refused."""
        batch = [resource for _, resource in entries]
        answer = await self._client.post(encode(batch), *self._path, collection, records=len(batch))
        errors = _errors(answer.body, batch)
        reasons = {
            position: self._client.sanitise(
                " ".join(str(part) for part in (error.status, error.title, error.detail) if part)
                or "refused"
            )
            for position, error in errors.items()
        }
        transient = {
            position: error.status
            for position, error in errors.items()
            if error.status in TRANSIENT_STATUSES
            or (error.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
            # One forbidden animal is a refusal, but a whole forbidden batch is the token's fault.
            or (error.status == HTTPStatus.FORBIDDEN and len(errors) == len(batch))
        }
        # When the whole request failed, nothing says that the other resources were kept.
        failed_whole = answer.refusal or None in reasons
        if not failed_whole:
            for position, entry in enumerate(entries):
                if position not in transient:
                    note(*entry, reasons.get(position))
        for failed, status in transient.items():
            throttled = status == HTTPStatus.TOO_MANY_REQUESTS
            failure = (Throttled if throttled else DeliveryError)(verbatim(reasons[failed]))
            failure.progressed = not failed_whole and len(transient) < len(batch)
            raise failure
        if failed_whole:
            raise RecordRefused(next(iter(reasons.values()), answer.refusal))


def _key(revision: int, resource: Json) -> tuple[int, str]:
    return revision, resource["meta"]["sourceId"]


def _errors(answer: bytes, batch: Sequence[Json]) -> dict[int | None, _ItemMessage]:
    """Returns the errors by position in the batch, or under None for one that names no resource."""
    try:
        results = _RESULTS.validate_json(answer)
    except ValidationError:  # 201 and 202 come with no results
        return {}
    positions = {resource["meta"]["sourceId"]: position for position, resource in enumerate(batch)}
    errors = {}
    for order, result in enumerate(results):
        by_order = order if len(results) == len(batch) else None
        position = positions.get(result.meta and result.meta.sourceId, by_order)
        for message in result.messages or ():
            if message.is_error:
                errors[position] = message
    return errors
