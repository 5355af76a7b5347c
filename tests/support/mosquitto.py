"""A real Mosquitto on loopback, which a test can stop and start again on the same port."""

import asyncio
import getpass
import json
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiomqtt
import trustme

HOST = "127.0.0.1"
START_TIMEOUT_S = 30


def free_port():
    """Returns a loopback port that nothing listens on."""
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Mosquitto:
    """`with Mosquitto(folder) as broker`, then connect to `broker.url`.

    `users` maps names to passwords, and `url` signs in as the first. With `tls`, trust
    `broker.ca_file`. `acl` is the text of an access file, and `settings` more of mosquitto.conf.
    Sessions and queued messages outlive `stop()`, but not `stop(kill=True)`.
    """

    def __init__(self, folder, *, tls=False, users=None, acl=None, settings=""):
        self.folder = Path(folder) / "mosquitto"
        self.folder.mkdir(parents=True)
        self.port = free_port()
        self.users = users or {}
        self.ca_file = self.folder / "ca.pem" if tls else None
        self.process = None
        lines = [
            f"user {getpass.getuser()}",  # or root's broker could not read the test's folder
            f"listener {self.port} {HOST}",
            f"allow_anonymous {'false' if users else 'true'}",
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
        ]
        if tls:
            self.authority = trustme.CA()
            self.authority.cert_pem.write_to_path(self.ca_file)
            server = self.folder / "server.pem"
            self.authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(server)
            lines += [f"cafile {self.ca_file}", f"certfile {server}", f"keyfile {server}"]
        if users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{word}\n" for name, word in users.items()))
            subprocess.run(["mosquitto_passwd", "-U", passwords], check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        if acl is not None:
            (self.folder / "acl").write_text(acl)
            lines.append(f"acl_file {self.folder / 'acl'}")
        (self.folder / "mosquitto.conf").write_text("\n".join([*lines, settings, ""]))

    @property
    def url(self):
        return self.url_as(next(iter(self.users), None))

    def url_as(self, user):
        login = "" if user is None else f"{user}:{self.users[user]}@"
        return f"{'mqtts' if self.ca_file else 'mqtt'}://{login}{HOST}:{self.port}"

    def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        log = self.folder / "log"
        with log.open("a") as output:
            command = [program, "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((HOST, self.port)):
                return
            time.sleep(0.01)
        self.stop(kill=True)
        raise RuntimeError(f"Mosquitto did not start:\n{log.read_text()}")

    def stop(self, *, kill=False):
        if self.process is not None:
            (self.process.kill if kill else self.process.terminate)()
            self.process.wait()
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(kill=True)

    def client(self, user=None, **options):
        user = user or next(iter(self.users), None)
        context = self.ca_file and ssl.create_default_context(cafile=self.ca_file)
        login = {"username": user, "password": self.users.get(user)}
        return aiomqtt.Client(HOST, self.port, tls_context=context, **login, **options)

    @asynccontextmanager
    async def listen(self, topic="#", *, session=None, user=None):
        """Yields a Subscriber. A named `session` also gets what came since it last listened."""
        async with self.client(user, identifier=session, clean_session=not session) as client:
            await client.subscribe(topic, qos=1)
            inbox = Subscriber()
            reading = asyncio.create_task(inbox.fill(client))
            try:
                yield inbox
            finally:
                reading.cancel()


class Subscriber(list):
    """The messages so far, in order of arrival."""

    async def fill(self, client):
        with suppress(aiomqtt.MqttError):
            async for message in client.messages:
                self.append(message)

    def on(self, topic):
        """The JSON payloads on a topic, which may hold wildcards; None for an empty one."""
        return [json.loads(m.payload or "null") for m in self if m.topic.matches(topic)]

    def latest(self, topic):
        """What a receiver keeps: the highest revision of each id."""
        records = sorted(self.on(topic), key=lambda record: record["revision"])
        return {record["id"]: record for record in records}


async def until(condition, timeout_s=60):
    """Waits for `condition()` to give something true, and returns that."""
    async with asyncio.timeout(timeout_s):
        while not (found := condition()):
            await asyncio.sleep(0.02)
    return found
