"""Decides who may use the site.

Without a password the site answers only on loopback, and only under a loopback name, which a page
that has pointed its own name at this machine cannot send. Once a password is set it is asked of
everyone who has no sign-in from the owner. Someone who may only look is refused every method but
GET and HEAD here, whatever the route. A change must come from one of the site's own pages, or be
JSON, which a browser sends across sites only with a consent that is never given here.
"""

import hashlib
import ipaddress
import secrets
import sqlite3
import time
from collections import deque
from contextlib import suppress
from functools import partial

from aiohttp import web

from gateway.i18n import N_, _
from gateway.services import staff
from gateway.store import sessions
from gateway.store.database import transaction
from gateway.web.context import AppState, RequestContext, RequestError
from gateway.web.password import is_password
from gateway.web.settings import WebSettings
from gateway.web.visitor import STRANGER, Visitor

COOKIE = "herdgate"
OWNER = Visitor(staff.OWNER, "owner")
OWNERS_ROUTES = ("/staff", "/api/staff")
FAILURE_WINDOW_S = 60
MAX_FAILURES_EACH, MAX_FAILURES_IN_ALL = 5, 20
MAX_UNSAVED_SESSIONS = 20
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")
NO_PASSWORD = N_(
    "The barn page has no password yet, so it shows nothing beyond the gateway itself. "
    "On the gateway, run `herdgate password`, then load this page again."
)


class Auth:
    """The password check and the browsers' sessions."""

    def __init__(self, app_state: AppState, settings: WebSettings, *, on_loopback: bool) -> None:
        self._app_state, self._settings, self._on_loopback = app_state, settings, on_loopback
        self._failures: deque[tuple[float, str | None]] = deque()
        # A full disk is just when someone needs to get in.
        self._unsaved_sessions: deque[str] = deque(maxlen=MAX_UNSAVED_SESSIONS)
        self._verified_digest = ""  # It spares a program the wait for scrypt at each request.
        self._pepper = secrets.token_hex()

    async def authorize(self, request: web.Request, *, public: bool) -> Visitor:
        """Returns who sent a request, or refuses it if that person may not make it."""
        if changing := request.method not in ("GET", "HEAD"):
            _check_origin(request)
        stored, sender = await self._app_state.read(partial(self._look_up, request))
        if stored is None:
            if not (self._on_loopback and _is_direct(request)):
                raise RequestError(403, _(NO_PASSWORD))
            return Visitor("", "owner")
        if public:
            return sender or STRANGER
        if sender is None:
            if (password := _bearer_token(request)) is None:
                raise RequestError(
                    401, _("Sign in, or send the header `Authorization: Bearer PASSWORD`.")
                )
            await self._app_state.write(lambda ctx: self._check_password(request, password, stored))
            sender = OWNER
        resource = request.match_info.route.resource
        for_owner = resource is not None and resource.canonical.startswith(OWNERS_ROUTES)
        if for_owner and sender.role != "owner":
            raise RequestError(403, _("Only the owner can hand out and take back sign-ins."))
        if changing and sender.role == "look":
            raise RequestError(403, _("Your sign-in may only look. Ask the owner for another."))
        return sender._replace(site_url=self._site_url(request))

    async def is_signed_in(self, request: web.Request) -> bool:
        """Tells whether the browser has a session, or needs none."""
        stored, sender = await self._app_state.read(partial(self._look_up, request))
        return sender is not None or stored is None

    async def sign_in(self, request: web.Request, password: str, response: web.Response) -> None:
        """Checks the password, and gives the browser a session's cookie."""
        stored = await self._app_state.read(lambda ctx: sessions.password_hash(ctx.db))
        if stored is None:
            return
        await self._app_state.write(lambda ctx: self._check_password(request, password, stored))
        token = secrets.token_urlsafe()
        await self._app_state.write(partial(self._begin_session, _digest(token, stored)))
        _set_cookie(response, token)

    async def join(self, link: str, response: web.Response) -> None:
        """Checks a sign-in's link, and gives the browser its secret as the cookie."""
        secret = link.rpartition("#")[2].strip()
        if not await self._app_state.read(lambda ctx: staff.member_with(ctx.db, secret)):
            raise RequestError(401, _("This link does not work. Ask the owner for a new one."))
        _set_cookie(response, secret)

    async def sign_out(self, request: web.Request, response: web.Response) -> None:
        """Ends the browser's session, and deletes its cookie."""

        def end(ctx: RequestContext) -> None:
            digest = _digest(request.cookies.get(COOKIE), sessions.password_hash(ctx.db))
            with suppress(ValueError):
                self._unsaved_sessions.remove(digest)
            sessions.end_session(ctx.db, digest)

        await self._app_state.write(end)
        response.del_cookie(COOKIE)

    def _look_up(
        self, request: web.Request, ctx: RequestContext
    ) -> tuple[str | None, Visitor | None]:
        """Returns the password's hash, and the holder of the request's session or sign-in."""
        stored, cookie = sessions.password_hash(ctx.db), request.cookies.get(COOKIE)
        digest = _digest(cookie, stored)
        if digest in self._unsaved_sessions or sessions.has_session(ctx.db, digest, ctx.now):
            return stored, OWNER
        member = staff.member_with(ctx.db, _bearer_token(request) or cookie or "")
        return stored, None if member is None else Visitor(member.name, member.role)

    def _site_url(self, request: web.Request) -> str:
        """Returns the address that the request came to, unless only this machine can use it."""
        if _is_direct(request) and not self._on_loopback:
            return self._settings.url()
        return request.headers.get("Origin") or f"{request.scheme}://{request.host}"

    def _begin_session(self, digest: str, ctx: RequestContext) -> None:
        try:
            with transaction(ctx.db):
                sessions.begin_session(ctx.db, digest, ctx.now)
        except sqlite3.OperationalError:
            self._unsaved_sessions.append(digest)

    def _check_password(self, request: web.Request, password: str, stored: str) -> None:
        """Refuses a wrong password. It runs on one thread, so many guesses at once gain nothing."""
        now = time.monotonic()
        while self._failures and now - self._failures[0][0] > FAILURE_WINDOW_S:
            self._failures.popleft()
        from_client = sum(remote == request.remote for _at, remote in self._failures)
        if from_client >= MAX_FAILURES_EACH or len(self._failures) >= MAX_FAILURES_IN_ALL:
            raise RequestError(429, _("Too many wrong passwords. Wait a minute, then try again."))
        digest = _digest(password, stored, self._pepper)
        if secrets.compare_digest(digest, self._verified_digest):
            return
        if not is_password(password, stored):
            self._failures.append((now, request.remote))
            raise RequestError(401, _("That is not the password."))
        self._verified_digest = digest


def is_loopback(host: str | None) -> bool:
    """Tells whether a host's name or address is this machine's own."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def _bearer_token(request: web.Request) -> str | None:
    scheme, _space, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else None


def _set_cookie(response: web.Response, token: str) -> None:
    response.set_cookie(COOKIE, token, max_age=sessions.SESSION_S, httponly=True, samesite="Lax")


def _is_direct(request: web.Request) -> bool:
    """Tells whether a request came without a proxy, and under a loopback name."""
    name = request.host.lower()
    name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    return is_loopback(name) and not any(header in request.headers for header in PROXY_HEADERS)


def _check_origin(request: web.Request) -> None:
    if site := request.headers.get("Sec-Fetch-Site"):  # Browsers leave it out over plain HTTP.
        same_origin = site == "same-origin"
    elif origin := request.headers.get("Origin"):
        same_origin = origin.partition("://")[2].lower() == request.host.lower()
    else:
        same_origin = request.content_type == "application/json"
    if not same_origin:
        raise RequestError(
            403,
            _(
                "A change must come from the barn page itself, or from a program as "
                "`Content-Type: application/json`."
            ),
        )


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
