"""Publishes herdgate's own records to an MQTT broker, one message each."""

from typing_extensions import override

from gateway.net.mqtt import MqttMessage
from gateway.store.database import Database
from gateway.store.outbox import Stream
from gateway.upstream.batch_sender import Answers, BatchSender
from gateway.upstream.broker_session import BrokerSession, gateway_topic
from gateway.upstream.link import DestinationContext
from gateway.upstream.records import records_after
from gateway.upstream.settings import MqttDestination

BATCH_S = 5  # at a throttled rate, progress is still saved this often


class MqttLink(BatchSender[bytes]):
    """This link publishes each stream on a topic of its own."""

    def __init__(self, destination: MqttDestination, context: DestinationContext) -> None:
        super().__init__(context)
        self._session = BrokerSession(destination, context, gateway_topic(context, "status"))

    @override
    def pack(self, db: Database, stream: Stream, after: int, limit: int) -> dict[int, bytes]:
        limit = int(min(limit, BATCH_S * self._session.rate.per_s))
        return records_after(db, self.context.farm, stream, after, limit)

    @override
    async def send(self, stream: Stream) -> bool:
        if stream == "alerts":
            # It connects even with nothing to send, for the status and the will.
            await self._session.ensure_connected()
        return await super().send(stream)

    @override
    async def deliver(self, stream: Stream, bodies: dict[int, bytes], answers: Answers) -> None:
        topic, revisions = gateway_topic(self.context, stream), list(bodies)

        def note(position: int, refusal: str | None) -> None:
            answers[revisions[position]] = refusal

        await self._session.publish([MqttMessage(topic, body) for body in bodies.values()], note)

    @override
    async def test(self) -> None:
        await self._session.test()

    @override
    async def close(self) -> None:
        await self._session.close()
