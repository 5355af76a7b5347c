"""Validates the `[[destination]]` entries of the settings file."""

import hashlib
import re
from datetime import time
from ipaddress import ip_address
from typing import Annotated, ClassVar, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from gateway.alerts.alert import KINDS, Kind
from gateway.errors import HerdgateError
from gateway.i18n import LANGUAGES
from gateway.net.settings import BrokerSettings, TlsSettings, parse_broker_url
from gateway.section import Section
from gateway.store.outbox import STREAMS, Stream

ALL_HISTORY_DAYS = 36_500
MAX_DESTINATIONS = 64
LOCAL_SUFFIXES = (".local", ".lan", ".internal", ".home.arpa")

IcarCollection = Literal["observation-summary-metrics", "heats", "attention-events"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class _Destination(Section):
    """These settings are common to all destinations."""

    streams: ClassVar[tuple[Stream, ...]] = ()  # those of which it has an outbox
    name: Name
    url: SecretStr
    schedule: str = "5m"
    language: str = "en"  # of its sentences

    @field_validator("language")
    @classmethod
    def _is_language(cls, language: str) -> str:
        code = re.split("[-_]", language.strip().lower())[0]
        if code not in LANGUAGES:
            raise ValueError(f"choose one of {', '.join(LANGUAGES)}")
        return code

    @field_validator("schedule")
    @classmethod
    def _is_schedule(cls, schedule: str) -> str:
        from gateway.upstream.schedule import parse_schedule

        parse_schedule(schedule)
        return schedule

    def fingerprint(self) -> str:
        """Returns a hash that is the same for the same address, whatever the credentials."""
        address = re.sub(r"://.*@|\?.*", "", self.url.get_secret_value())
        return hashlib.sha256(address.encode()).hexdigest()[:8]


class RecordDestination(_Destination):
    """Such a destination is sent every record, rather than only the present state."""

    streams = STREAMS
    history_days: int = Field(1, ge=0, le=ALL_HISTORY_DAYS)  # what it starts with


class MqttDestination(RecordDestination, BrokerSettings):
    """This destination is an MQTT broker."""

    kind: Literal["mqtt"] = "mqtt"
    name: Name = "mqtt"


class HomeAssistantDestination(_Destination, BrokerSettings):
    """This destination is the broker of a Home Assistant."""

    kind: Literal["home-assistant"] = "home-assistant"
    name: Name = "home-assistant"
    discovery_prefix: str = Field("homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")


class WebDestination(RecordDestination, TlsSettings):
    """Such a destination is reached over HTTPS, or over HTTP on the farm's own network."""

    token: SecretStr | None = None

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        bare = token.get_secret_value().strip().removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]+", bare):
            raise ValueError("a token is letters, digits and punctuation, with no spaces")
        return SecretStr(bare)

    @field_validator("url")
    @classmethod
    def _is_web_url(cls, url: SecretStr) -> SecretStr:
        try:
            parts = urlsplit(url.get_secret_value())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # whose message would quote the URL
            usable = False
        if not usable:
            raise ValueError("write it like https://example.org/herd")
        if parts.username is not None:
            raise ValueError("credentials belong in `token`, not in the url")
        if parts.scheme == "http" and not _is_local(parts.hostname or ""):
            raise ValueError("use https://; plain http:// is only for the farm's own network")
        return url

    @model_validator(mode="after")
    def _fits_certificates(self) -> Self:
        self.check_needs_tls(urlsplit(self.url.get_secret_value()).scheme == "https")
        return self


class HttpDestination(WebDestination):
    """This destination is a web server that takes herdgate's own JSON."""

    kind: Literal["http"] = "http"
    name: Name = "http"


class IcarDestination(WebDestination):
    """This destination is herd software that takes ICAR's Animal Data Exchange."""

    kind: Literal["icar"] = "icar"
    name: Name = "icar"
    schedule: str = "1h"
    location_scheme: str = Field(min_length=1)
    location_id: str = Field(min_length=1, coerce_numbers_to_str=True)
    animal_scheme: str | None = None  # of the ear tags, unless they are ISO 11785 numbers
    # Few servers take all three, and one that it lacks would hold up the others.
    collections: frozenset[IcarCollection] = Field(
        frozenset(get_args(IcarCollection)), min_length=1
    )


class PhoneDestination(_Destination):
    """This destination is a phone, reached through an Apprise URL."""

    streams = ("alerts",)
    kind: Literal["phone"] = "phone"
    name: Name = "phone"
    schedule: str = "0 6 * * *"  # of the digest
    quiet_hours: tuple[time, time] | None = None
    kinds: frozenset[Kind] = Field(frozenset(KINDS), min_length=1)
    groups: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()  # none means all

    @field_validator("kinds", "groups", mode="before")
    @classmethod
    def _from_one(cls, value: object) -> object:
        return [value] if isinstance(value, str | int) else value

    @field_validator("quiet_hours", mode="before")
    @classmethod
    def _from_range(cls, hours: object) -> object:
        if not isinstance(hours, str):
            return hours
        clock_time = r"\s*(\d\d?)(?:[:.](\d\d))?\s*"
        if found := re.fullmatch(f"{clock_time}[-–]{clock_time}", hours):
            start_h, start_min, end_h, end_min = (int(part or 0) for part in found.groups())
            if max(start_h, end_h) <= 24:
                return time(start_h % 24, start_min), time(end_h % 24, end_min)
        raise ValueError('write them like "22:00-05:30"')

    def fingerprint(self) -> str:
        """Returns no hash, as any part of the URL may be the secret."""
        return ""


Destination = Annotated[
    MqttDestination
    | HomeAssistantDestination
    | HttpDestination
    | IcarDestination
    | PhoneDestination,
    Field(discriminator="kind"),
]


def _distinctly_named(destinations: list[Destination]) -> list[Destination]:
    names = [destination.name for destination in destinations]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two destinations are called {name!r}; give each its own `name`")
    return destinations


Destinations = Annotated[
    list[Destination], Field(max_length=MAX_DESTINATIONS), AfterValidator(_distinctly_named)
]


def mqtt_destination(url: str) -> MqttDestination:
    """Returns the destination for a URL on the command line. It is sent all of the history."""
    try:
        parse_broker_url(SecretStr(url))
    except ValueError as error:
        raise HerdgateError(f"That is not a broker's URL: {error}.") from None
    return MqttDestination(url=SecretStr(url), schedule="1m", history_days=ALL_HISTORY_DAYS)


def _is_local(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(LOCAL_SUFFIXES)
