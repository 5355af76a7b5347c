"""Keeps a connection to a broker, with a retained status that says if the gateway is online."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress

from gateway import __version__
from gateway.net.mqtt import (
    SIGN_OUT_TIMEOUT_S,
    BrokerClient,
    MqttError,
    MqttMessage,
    MqttThrottled,
    OnAnswer,
    connect,
)
from gateway.net.rate_limit import RateLimit
from gateway.net.settings import BrokerSettings
from gateway.reason import Reason
from gateway.upstream.link import DeliveryError, DestinationContext, Throttled
from gateway.upstream.records import encode

RECONNECT_PAUSE_S = 1  # a broker that drops us at once must not set off a tight loop


def gateway_topic(context: DestinationContext, *levels: str) -> str:
    """Returns the topic with these levels below the gateway's own."""
    return "/".join(("herdgate", context.farm.name, context.farm.gateway, *levels))


class BrokerSession:
    """A session connects when it is needed, and keeps its rate limit across connections."""

    def __init__(
        self,
        broker: BrokerSettings,
        context: DestinationContext,
        status_topic: str,
        subscriptions: Mapping[str, Callable[[bytes], None]] | None = None,
        on_connect: Callable[[], None] = lambda: None,
    ) -> None:
        self.rate = RateLimit()
        self._broker = broker
        self._context = context
        self._status_topic = status_topic
        self._subscriptions = subscriptions or {}
        self._on_connect = on_connect
        self._connecting = asyncio.Lock()
        self._connection = AsyncExitStack()
        self._client: BrokerClient | None = None
        self._failure: DeliveryError | None = None

    async def ensure_connected(self) -> None:
        """Connects if there is no connection, or raises DeliveryError."""
        earlier = self._failure
        async with self._connecting:
            if self._client is not None:
                return
            # The other stream may have only just tried.
            if self._failure and self._failure is not earlier:
                raise DeliveryError(self._failure.reason)
            await self._connection.aclose()
            try:
                with self._as_delivery_error():
                    await self._connect()
            except DeliveryError as failure:
                self._failure = failure
                raise

    async def publish(self, messages: Sequence[MqttMessage], on_answer: OnAnswer) -> None:
        """Publishes as `BrokerClient.publish_all` does, but raises DeliveryError."""
        await self.ensure_connected()
        assert self._client is not None
        with self._as_delivery_error():
            await self._client.publish_all(messages, on_answer)

    async def test(self) -> None:
        """Publishes a test message on its own connection, to leave the daemon's status alone."""
        message = MqttMessage(gateway_topic(self._context, "test"), self._message("test"))
        with self._as_delivery_error():
            async with connect(self._broker, identifier=self._identifier("test")) as client:
                await client.publish_all([message])

    async def close(self) -> None:
        """Publishes the status "offline", and disconnects."""
        client, self._client = self._client, None
        if client is not None:
            try:
                async with asyncio.timeout(SIGN_OUT_TIMEOUT_S):
                    await client.publish_all([self._status("offline", "stopped")])
            except (MqttError, TimeoutError):
                client.hang_up()
        await self._connection.aclose()

    async def _connect(self) -> None:
        will = self._status("offline", "lost")
        # The same identifier takes over a dead session, whose will would otherwise come late.
        identifier = self._identifier(self._context.registration.token)
        async with AsyncExitStack() as opening:
            client = await opening.enter_async_context(
                connect(self._broker, identifier=identifier, will=will, rate=self.rate)
            )
            try:
                await client.publish_all([self._status("online")])
                for subscription in self._subscriptions:
                    await client.subscribe(subscription, qos=1)
            except BaseException:
                client.hang_up()  # a polite end would leave the status at "online"
                raise
            self._connection = opening.pop_all()
        self._connection.callback(asyncio.create_task(self._listen(client)).cancel)
        self._client = client
        self._on_connect()

    async def _listen(self, client: BrokerClient) -> None:
        with suppress(MqttError):
            while True:
                message = await client.receive()
                if handler := self._subscriptions.get(message.topic):
                    handler(message.payload)
        self._client = None
        await asyncio.sleep(RECONNECT_PAUSE_S)
        self._context.wake()

    def _identifier(self, suffix: str) -> str:
        return f"herdgate-{self._context.farm.name}-{self._context.farm.gateway}-{suffix}"

    def _status(self, state: str, reason: str | None = None) -> MqttMessage:
        payload = self._message("status", state=state, reason=reason)
        return MqttMessage(self._status_topic, payload, retain=True)

    def _message(self, kind: str, **fields: object) -> bytes:
        farm = self._context.farm
        sender = {"farm": farm.name, "gateway": farm.gateway, "version": __version__}
        return encode({"type": kind, **sender, **fields})

    @contextmanager
    def _as_delivery_error(self) -> Iterator[None]:
        try:
            yield
        except MqttError as error:
            address = self._broker.address
            failure = Throttled if isinstance(error, MqttThrottled) else DeliveryError
            where = f"{address.host}:{address.port}"
            raise failure(Reason("at", {"where": where, "cause": error.reason})) from None
