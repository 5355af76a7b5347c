"""Carries requests and responses through an MQTT broker.

Each endpoint lives on one event loop, in real time.

Nothing rests on the broker: messages go at QoS 0, and what is lost is asked for again. A response
begins with its request's random token, so one that is delayed or replayed is never taken.

The topics are under herdgate-relay/<farm>/<gateway>/:

    sensors        The gateway's SensorList, which is retained.
    ask            An empty message, by which the gateway learns that it may publish.
    ask/<name>     The token, and then a PollRequest.
    answer/<name>  The token, and then the response. An empty one says that the relay is there.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.errors import HerdgateError
from gateway.messages.problems import reason_for
from gateway.net.mqtt import BrokerClient, MqttError, MqttMessage, connect
from gateway.net.settings import BrokerSettings
from gateway.reason import Reason
from gateway.relay.wire import MAX_MESSAGE_BYTES, MalformedMessage

TOKEN_BYTES = 16
RESPONSE_TIMEOUT_S = 15.0
RECONNECT_AFTER_S = (0.5, 10.0)  # at first, and at the most
KEEPALIVE_S = 20
PRESENCE_EVERY_S = 60.0  # a relay that is not asked says that it is there
MAX_UNKNOWN_NAMES = 5


class _Endpoint:
    """An endpoint keeps a connection to the broker."""

    def __init__(self, broker: BrokerSettings, farm: str, gateway: str) -> None:
        self.problem: Reason | None = None
        self.connected = asyncio.Event()
        self._broker, self._root = broker, f"herdgate-relay/{farm}/{gateway}"
        self._client: BrokerClient | None = None

    async def run(self) -> None:
        """Stays connected until cancelled."""
        pause_s = RECONNECT_AFTER_S[0]
        while True:
            try:
                async with connect(
                    self._broker, keepalive_s=KEEPALIVE_S, largest_incoming_bytes=MAX_MESSAGE_BYTES
                ) as client:
                    await self._begin(client)
                    self._client, self.problem, pause_s = client, None, RECONNECT_AFTER_S[0]
                    self.connected.set()
                    await self._listen(client)
            except (MqttError, HerdgateError, ValueError) as error:
                address = f"{self._broker.address.host}:{self._broker.address.port}"
                values = {"address": address, "cause": reason_for(error)}
                self.problem = Reason("broker-unusable", values)
            finally:
                self._client = None
                self.connected.clear()
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, RECONNECT_AFTER_S[1])

    async def _begin(self, client: BrokerClient) -> None:
        raise NotImplementedError

    async def _listen(self, client: BrokerClient) -> None:
        raise NotImplementedError


class GatewayEndpoint(_Endpoint):
    """The gateway's endpoint sends requests, and matches the responses to them."""

    def __init__(
        self, broker: BrokerSettings, farm: str, gateway: str, names: frozenset[str]
    ) -> None:
        super().__init__(broker, farm, gateway)
        self.unknown_names: frozenset[str] = (
            frozenset()
        )  # relays that connect, but are not in `names`
        self.duplicate_names: frozenset[str] = frozenset()  # names under which two Pis answer
        self._names = names
        self._sensor_list: bytes | None = None
        self._pending: dict[str, tuple[bytes, asyncio.Future[bytes | None]]] = {}
        self._last_responses: dict[str, tuple[bytes, int]] = {}

    async def ask(self, name: str, request: bytes) -> bytes | None:
        """Sends a relay a request, and returns its response, or None if none came in time."""
        with suppress(TimeoutError, MqttError):
            async with asyncio.timeout(RESPONSE_TIMEOUT_S):
                while True:
                    await self.connected.wait()
                    token = secrets.token_bytes(TOKEN_BYTES)
                    self._pending[name] = token, asyncio.get_running_loop().create_future()
                    if self._client:
                        self._client.publish(f"{self._root}/ask/{name}", token + request)
                    if (answer := await self._pending[name][1]) is not None:
                        return answer
        return None

    async def announce(self, sensor_list: bytes) -> None:
        """Publishes the list of sensors, retained, now and after each reconnection."""
        self._sensor_list = sensor_list
        if self._client:
            with suppress(MqttError):  # it goes again with the next connection
                await self._client.publish_all(
                    [MqttMessage(f"{self._root}/sensors", sensor_list, True)]
                )

    async def _begin(self, client: BrokerClient) -> None:
        await client.subscribe(f"{self._root}/answer/+")
        # This also shows whether the access rules let us speak.
        await client.publish_all([MqttMessage(f"{self._root}/ask", b"")])
        sent = None
        while (sensor_list := self._sensor_list) is not sent and sensor_list:
            await client.publish_all(
                [MqttMessage(f"{self._root}/sensors", sent := sensor_list, True)]
            )
        for name in self._pending:
            self._resolve(name, None)

    async def _listen(self, client: BrokerClient) -> None:
        while True:
            message = await client.receive()
            name, payload = message.topic.rpartition("/")[2], message.payload
            token, answer = payload[:TOKEN_BYTES], payload[TOKEN_BYTES:]
            if name not in self._names:
                if len(self.unknown_names) < MAX_UNKNOWN_NAMES and name.isprintable():
                    self.unknown_names |= {name[:64]}
            elif not payload:  # it has just connected, and missed the request
                self._resolve(name, None)
            elif (last := self._last_responses.get(name)) and last[0] == token:
                self.duplicate_names |= {name} if last[1] != hash(answer) else set()
            elif name in self._pending and token == self._pending[name][0]:
                self._last_responses[name] = token, hash(answer)
                self._resolve(name, answer)

    def _resolve(self, name: str, answer: bytes | None) -> None:
        if name in self._pending and not (awaited := self._pending[name][1]).done():
            awaited.set_result(answer)


class RelayEndpoint(_Endpoint):
    """A relay's endpoint answers the gateway's requests."""

    def __init__(
        self,
        broker: BrokerSettings,
        farm: str,
        gateway: str,
        name: str,
        answer: Callable[[bytes], Awaitable[bytes]],
        follow: Callable[[bytes], Awaitable[None]],
    ) -> None:
        """`answer` is called with each request, and `follow` with each list of sensors."""
        super().__init__(broker, farm, gateway)
        self._request_topic, self._response_topic = (
            f"{self._root}/ask/{name}",
            f"{self._root}/answer/{name}",
        )
        self._answer, self._follow = answer, follow

    async def _begin(self, client: BrokerClient) -> None:
        await client.subscribe(f"{self._root}/sensors", self._request_topic)
        await self._announce_presence(client)

    async def _announce_presence(self, client: BrokerClient) -> None:
        await client.publish_all([MqttMessage(self._response_topic, b"")])

    async def _listen(self, client: BrokerClient) -> None:
        while True:
            try:
                async with asyncio.timeout(PRESENCE_EVERY_S):
                    message = await client.receive()
            except TimeoutError:
                await self._announce_presence(client)
                continue
            try:
                if message.topic != self._request_topic:
                    await self._follow(message.payload)
                elif not message.retain:
                    token, request = message.payload[:TOKEN_BYTES], message.payload[TOKEN_BYTES:]
                    client.publish(self._response_topic, token + await self._answer(request))
                self.problem = None
            except MalformedMessage as error:
                self.problem = Reason("gateway-unreadable", {"error": str(error)})
