"""Connects to an MQTT broker, and reports faithfully what it has acknowledged.

It speaks MQTT 5 where it can: under 3.1.1 a broker acknowledges even what its access rules drop.
It is built on paho itself, because aiomqtt drops the reason code of each acknowledgement.

Brokers throttle in three ways: they answer "Quota exceeded", they do not answer, or they hang up.
Each lowers the rate. After the first the message goes again at once; after the others it needs a
new connection, as MQTT forbids a repeat on the same one.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from gateway.messages.problems import problem_text, verbatim
from gateway.net.mqtt_socket import MqttSocket
from gateway.net.rate_limit import RateLimit
from gateway.net.settings import BrokerSettings
from gateway.net.tls import tls_context
from gateway.reason import Reason

ANSWER_TIMEOUT_S = 20  # a crowded mobile link can be this slow and still work
# A broker that falls silent in the middle of a batch is given less time, but at least this much
# and this many times its slowest answer.
STALL_S = 2.0
STALL_ROUND_TRIPS = 8
SIGN_IN_TIMEOUT_S = 10
SIGN_OUT_TIMEOUT_S = 1
KEEPALIVE_S = 60
MAX_IN_FLIGHT = 100  # fills a slow round trip, yet an alert does not queue long behind it
MAX_UNREAD = 200  # further messages are dropped until these have been read
HEADER_BYTES = 10  # of a PUBLISH packet, beside its topic and payload
UNSUPPORTED_VERSION = 0x84
PACKET_TOO_LARGE = 0x95
RATE_TOO_HIGH = 0x96
QUOTA_EXCEEDED = 0x97
PAYLOAD_INVALID = 0x99
CONNECTION_LOST = Reason("connection-lost")

# Brokers acknowledge with these codes, as Mosquitto's message_size_limit does, though the standard
# does not foresee them there. paho would drop the connection, and one record would block the rest.
ReasonCode.names[PACKET_TOO_LARGE]["Packet too large"].append(PacketTypes.PUBACK)
ReasonCode.names[RATE_TOO_HIGH]["Message rate too high"].append(PacketTypes.PUBACK)

OnAnswer = Callable[[int, str | None], None]  # a message's position, and why it was refused


class MqttError(Exception):
    """The broker cannot be reached, or did not do what was asked."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(problem_text(reason))
        self.reason = reason


class MqttThrottled(MqttError):
    """The broker stopped taking messages, as one does that gets too many."""


class _UnsupportedVersion(MqttError):
    """The broker does not speak this version of MQTT."""


class MqttMessage(NamedTuple):
    """A message is one publication, sent or received."""

    topic: str
    payload: bytes
    retain: bool = False


@dataclass(slots=True)
class _PublishBatch:
    """This is the progress of one call of `publish_all`."""

    messages: Sequence[MqttMessage]
    unsent: deque[int]
    on_answer: OnAnswer
    answered: int = 0
    answered_at: float = field(default_factory=monotonic)
    error: MqttError | None = None

    def answer(self, position: int, refusal: str | None) -> None:
        """Notes that a message was taken, or refused for good."""
        self.answered, self.answered_at = self.answered + 1, monotonic()
        self.on_answer(position, refusal)


class BrokerClient:
    """A client is one connection, made by `connect`. Once it is lost, calls raise MqttError."""

    def __init__(self, client: paho.Client, rate: RateLimit) -> None:
        self._client, self._rate = client, rate
        self._socket = MqttSocket(client, self._lose)
        self._signed_in = False
        self._lost: MqttError | None = None
        self._window = MAX_IN_FLIGHT
        self._largest_packet = 1 << 28
        self._slowest_answer_s = 0.0
        self._in_flight: dict[int, tuple[_PublishBatch, int, float]] = {}  # by packet id
        self._subscribing: set[int | None] = set()
        self._unread: deque[MqttMessage] = deque()
        self._changed = asyncio.Event()
        self._received = asyncio.Event()
        # The lock is taken in turn, so an alert slips into a long batch.
        self._send_lock = asyncio.Lock()
        client.max_inflight_messages = 0  # paho's own queue is searched at every answer
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message
        client.on_subscribe = self._on_subscribe

    async def sign_in(self, host: str, port: int, **options: Any) -> None:
        """Connects, with the options of paho's `connect`, and waits until the broker agrees."""
        try:
            await self._socket.open(host, port, **options)
            while not self._signed_in:
                await self._await_change(SIGN_IN_TIMEOUT_S)
        except BaseException as error:
            self.hang_up()
            if isinstance(error, OSError | UnicodeError):
                raise MqttError(verbatim(str(error))) from None
            raise

    async def publish_all(
        self, messages: Sequence[MqttMessage], on_answer: OnAnswer = lambda *_: None
    ) -> None:
        """Publishes at QoS 1, and calls `on_answer` for each message taken or refused for good.

        It raises MqttError unless that was called for all of them.
        """
        batch = _PublishBatch(messages, deque(range(len(messages))), on_answer)
        try:
            while batch.answered < len(messages):
                if batch.error:
                    raise batch.error
                await (self._publish_next(batch) if batch.unsent else self._await_answer(batch))
        except MqttError as error:
            if not (self._lost and batch.answered):
                raise
            self._rate.note_throttled(batch.answered_at, monotonic())
            raise MqttThrottled(error.reason) from None

    def publish(self, topic: str, payload: bytes) -> None:
        """Publishes at QoS 0, for which there is no answer."""
        self._check_connected()
        self._client.publish(topic, payload)

    async def subscribe(self, *topics: str, qos: int = 0) -> None:
        """Subscribes, and waits for the broker's answer."""
        self._check_connected()
        _, packet_id = self._client.subscribe([(topic, qos) for topic in topics])
        self._subscribing.add(packet_id)
        while packet_id in self._subscribing:
            await self._await_change(ANSWER_TIMEOUT_S)

    async def receive(self) -> MqttMessage:
        """Returns the next message of a subscription."""
        while not self._unread:
            self._check_connected()
            self._received.clear()
            await self._received.wait()
        return self._unread.popleft()

    async def sign_out(self) -> None:
        """Ends the connection so that the broker discards the will."""
        try:
            with suppress(MqttError):
                self._check_connected()
                self._client.disconnect()
                while True:
                    await self._await_change(SIGN_OUT_TIMEOUT_S)
        finally:
            self.hang_up()

    def hang_up(self, reason: Reason = CONNECTION_LOST) -> None:
        """Ends the connection without a word, so that the broker publishes the will."""
        self._socket.close()
        self._lose(reason)

    async def _publish_next(self, batch: _PublishBatch) -> None:
        position = batch.unsent.popleft()
        topic, payload, retain = batch.messages[position]
        if len(topic) + len(payload) + HEADER_BYTES > self._largest_packet:
            batch.answer(position, f"over the broker's limit of {self._largest_packet} bytes")
            return
        async with self._send_lock:
            while len(self._in_flight) >= self._window:
                await self._await_answer(batch)
            if wait_s := self._rate.reserve(monotonic()):
                await asyncio.sleep(wait_s)
            self._check_connected()
            sent = self._client.publish(topic, payload, 1, retain)
            self._in_flight[sent.mid] = batch, position, monotonic()

    async def _await_answer(self, batch: _PublishBatch) -> None:
        stall_s = max(STALL_S, STALL_ROUND_TRIPS * self._slowest_answer_s)
        await self._await_change(
            min(stall_s, ANSWER_TIMEOUT_S) if batch.answered else ANSWER_TIMEOUT_S
        )

    async def _await_change(self, timeout_s: float) -> None:
        self._check_connected()
        self._changed.clear()
        try:
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()
        except TimeoutError:
            if not self._changed.is_set():  # or it was this process that stood still
                self.hang_up(Reason("timed-out", {"seconds": timeout_s}))
                self._check_connected()

    def _check_connected(self) -> None:
        if self._lost:
            raise type(self._lost)(self._lost.reason)

    def _lose(self, reason: Reason, kind: type[MqttError] = MqttError) -> None:
        self._lost = self._lost or kind(reason)
        self._changed.set()
        self._received.set()

    def _on_connect(
        self, _client: Any, _data: Any, _flags: Any, code: ReasonCode, limits: Properties | None
    ) -> None:
        if code.is_failure:
            self._lose(
                verbatim(str(code)),
                _UnsupportedVersion if code == UNSUPPORTED_VERSION else MqttError,
            )
            return
        self._window = min(getattr(limits, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT)
        self._largest_packet = getattr(limits, "MaximumPacketSize", self._largest_packet)
        self._signed_in = True
        self._changed.set()

    def _on_disconnect(
        self, _client: Any, _data: Any, flags: paho.DisconnectFlags, code: ReasonCode, _more: Any
    ) -> None:
        if not self._signed_in:
            self._lose(Reason("broker-hung-up-early"))
        elif flags.is_disconnect_packet_from_server and code.is_failure:
            self._lose(Reason("broker-hung-up", {"answer": str(code)}))
        else:
            self._lose(CONNECTION_LOST)

    def _on_publish(
        self, _client: Any, _data: Any, packet_id: int, code: ReasonCode, _more: Any
    ) -> None:
        if packet_id not in self._in_flight:  # it went at QoS 0
            return
        (batch, position, sent_at), now = self._in_flight.pop(packet_id), monotonic()
        self._slowest_answer_s = max(self._slowest_answer_s, now - sent_at)
        if not code.is_failure:
            self._rate.note_taken(now)
            batch.answer(position, None)
        elif code.value in (PACKET_TOO_LARGE, PAYLOAD_INVALID):
            batch.answer(position, str(code))
        elif code.value in (QUOTA_EXCEEDED, RATE_TOO_HIGH):
            self._rate.note_throttled(sent_at, now)
            batch.unsent.append(position)
            if now - batch.answered_at > ANSWER_TIMEOUT_S:
                batch.error = MqttThrottled(_refused(code, batch.messages[position]))
        else:
            batch.error = MqttError(_refused(code, batch.messages[position]))
        self._changed.set()

    def _on_subscribe(self, _client: Any, _data: Any, packet_id: int, *_: Any) -> None:
        self._subscribing.discard(packet_id)
        self._changed.set()

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        if len(self._unread) < MAX_UNREAD:
            self._unread.append(MqttMessage(message.topic, bytes(message.payload), message.retain))
            self._received.set()


def _refused(code: ReasonCode, message: MqttMessage) -> Reason:
    return Reason("broker-refused-topic", {"answer": str(code), "topic": message.topic})


@asynccontextmanager
async def connect(
    broker: BrokerSettings,
    *,
    identifier: str = "",
    will: MqttMessage | None = None,
    rate: RateLimit | None = None,
    keepalive_s: int = KEEPALIVE_S,
    largest_incoming_bytes: int | None = None,
) -> AsyncIterator[BrokerClient]:
    """Yields a signed-in connection, or raises MqttError."""
    address = broker.address
    trust = await asyncio.to_thread(tls_context, broker) if address.tls else None

    async def signed_in(version: MQTTProtocolVersion, **options: Any) -> BrokerClient:
        client = paho.Client(
            CallbackAPIVersion.VERSION2, identifier, protocol=version, reconnect_on_failure=False
        )
        if address.username is not None:
            password = None if address.password is None else address.password.get_secret_value()
            client.username_pw_set(address.username, password)
        if trust:
            client.tls_set_context(trust)
        if will:
            client.will_set(will.topic, will.payload, 1, will.retain)
        connection = BrokerClient(client, rate or RateLimit())
        await connection.sign_in(address.host, address.port, keepalive=keepalive_s, **options)
        return connection

    limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    if largest_incoming_bytes:
        limits.MaximumPacketSize = largest_incoming_bytes
    try:
        connection = await signed_in(paho.MQTTv5, properties=limits)
    except _UnsupportedVersion:
        connection = await signed_in(paho.MQTTv311)
    try:
        yield connection
    finally:
        await connection.sign_out()
