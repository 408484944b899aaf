# Generated from _async/transport.py by generate_sync.py. DO NOT EDIT.
"""Makes calls, with retries, and keeps streams going across broken connections."""

import functools
import hashlib
from collections.abc import Generator, Mapping
from contextlib import closing, contextmanager
from typing import IO, Any, TypeVar

import httpx

from .. import _endpoint, _problem
from .._events import Event, EventParser
from .._request import Request
from .._retry import FIRST_CONTACT, RETRY_FOR, Retry
from .._route import Route
from .._trace import trace_headers
from .._version import __version__
from .._wire import load
from ..errors import APIError, ConnectionFailedError, NoServerError, TransferError
from . import runtime
from .pools import SHARED, Pools

T = TypeVar("T")

FAILURES = (APIError, ConnectionFailedError)
# A call returns when its work is done, however long that takes. A stream of events is never quiet for over 15 seconds.
_CALL_TIMEOUT = httpx.Timeout(None, connect=15)
_EVENTS_TIMEOUT = httpx.Timeout(60, connect=15)
_BRIEF_TIMEOUT = httpx.Timeout(10)


class Transport:
    def __init__(self, endpoint: _endpoint.Endpoint, retry_for: float, http: httpx.Client | None) -> None:
        self.endpoint = endpoint
        self.pools = Pools()
        self._retry_for, self._http, self._route = retry_for, http, Route.to(endpoint.url)
        # A server that was found by its lock is known to have run.
        self._answered = endpoint.home is not None

    @staticmethod
    def default() -> "Transport":
        """Reads the environment anew, and shares its connections."""
        transport = Transport(_endpoint.find(None, None, None), RETRY_FOR, None)
        transport.pools = SHARED
        return transport

    def send(self, request: Request) -> httpx.Response:
        """Returns a successful response, read whole."""
        retry = Retry()
        while True:
            try:
                with self.attempt(request) as response:
                    response.read()
                return response
            except FAILURES as error:
                if request.body and request.body.spent:
                    raise
                self.pause(retry, error)

    def send_once(self, request: Request) -> httpx.Response:
        """Is `send` with no retry and little patience."""
        with self.attempt(request, _BRIEF_TIMEOUT) as response:
            response.read()
        return response

    def fetch(self, kind: type[T], request: Request) -> T:
        return load(kind, json_of(self.send(request)))

    def items(self, kind: type[T], path: str, query: Mapping[str, object] | None = None) -> list[T]:
        """Returns every page of a list."""
        request, items = Request("GET", path, query=query), list[T]()
        while True:
            page = json_of(self.send(request))
            items += [load(kind, item) for item in page["items"]]
            if not page.get("next_cursor"):
                return items
            request.query["cursor"] = page["next_cursor"]

    def events(self, path: str, query: Mapping[str, object] | None = None) -> Generator[Event, None]:
        """Yields each event once, up to `exit` or `end`. A stream that merely stops is resumed."""
        request, retry = Request("GET", path, query=query, headers={"Accept": "text/event-stream"}), Retry()
        while True:
            last = None
            try:
                with self.attempt(request, _EVENTS_TIMEOUT) as response:
                    parser = EventParser()
                    # Reading on to the end frees the connection for the next call.
                    for chunk in response.iter_bytes():
                        for event in parser.feed(chunk):
                            if event.name == "error":
                                raise _problem.from_problem(event.data)
                            if event.name != "start":
                                retry.reset()
                            if event.id:
                                request.headers["Last-Event-ID"] = event.id
                            if event.name in ("exit", "end"):
                                last = event
                            else:
                                yield event
                if last is None:
                    raise self.broken("the stream stopped")
            except FAILURES as error:
                if last is None:
                    self.pause(retry, error)
                    continue
            yield last
            return

    def chunks(self, request: Request) -> Generator[bytes, None]:
        """Yields a body. After a break it is read from its start again, so that two versions are never spliced."""
        retry, given, given_hash = Retry(), 0, hashlib.sha256()
        while True:
            try:
                with self.attempt(request) as response:
                    repeated, repeated_hash = given, hashlib.sha256()
                    for chunk in response.iter_bytes():
                        if repeated:
                            old, chunk = chunk[:repeated], chunk[repeated:]
                            repeated_hash.update(old)
                            repeated -= len(old)
                            if not repeated and repeated_hash.digest() != given_hash.digest():
                                raise _changed()
                        if chunk:
                            retry.reset()
                            given += len(chunk)
                            given_hash.update(chunk)
                            yield chunk
                if repeated:
                    raise _changed()
                return
            except FAILURES as error:
                self.pause(retry, error)

    def save(self, request: Request, file: IO[bytes]) -> None:
        with closing(self.chunks(request)) as chunks:
            for chunk in chunks:
                runtime.blocking(functools.partial(file.write, chunk))

    def upgrade(self, request: Request) -> httpx.Response:
        """Returns a response that is still open."""
        retry = Retry()
        while True:
            try:
                return self._open(request, _CALL_TIMEOUT)
            except FAILURES as error:
                self.pause(retry, error)

    @contextmanager
    def attempt(self, request: Request, timeout: httpx.Timeout = _CALL_TIMEOUT) -> Generator[httpx.Response, None]:
        """Makes one try, and opens only a successful response."""
        response = self._open(request, timeout)
        try:
            yield response
        except httpx.RequestError as error:
            raise self.broken(error) from error
        finally:
            response.close()

    def pause(self, retry: Retry, error: Exception) -> None:
        """Waits for the next try, or raises the error if it is final."""
        seconds = retry.pause_after(error, self._retry_for if self._answered else min(self._retry_for, FIRST_CONTACT))
        if seconds is None:
            raise error
        runtime.sleep(seconds)
        # One that says that it is unavailable is up, and must not be waited for without end.
        retry.trying(up=not getattr(error, "code", None) and self._is_up())

    def _is_up(self) -> bool:
        try:
            self.send_once(Request("GET", "/healthz"))
        except FAILURES:
            return False
        return True

    def broken(self, cause: object) -> ConnectionFailedError:
        reason = str(cause).rstrip(".") or type(cause).__name__
        hint = "trust its certificate with PADDOCK_CA_FILE" if "CERTIFICATE" in reason else "check that it is running"
        return ConnectionFailedError(f"no connection to the Paddock server at {self.endpoint.url}: {reason}; {hint}")

    def _open(self, request: Request, timeout: httpx.Timeout) -> httpx.Response:
        endpoint = self._locate()
        http = self._http or self.pools.get(self._route)
        headers = {
            "Authorization": f"Bearer {endpoint.api_key}",
            "User-Agent": f"paddock-python/{__version__}",
            "Accept-Encoding": "identity",
            **trace_headers(),
            **request.headers,
        }
        content = runtime.content(request.body.open()) if request.body else None
        if request.body and request.body.length is not None:
            headers["Content-Length"] = str(request.body.length)
        url = endpoint.url + request.target()
        try:
            built = http.build_request(request.method, url, headers=headers, content=content, timeout=timeout)
        except httpx.InvalidURL as error:
            raise ValueError(f"the call cannot be sent: {error}; check its names and paths") from None
        try:
            response = http.send(built, stream=True, follow_redirects=False)
            self._answered = True
            if response.status_code < 300:
                return response
            with closing(response):
                response.read()
        except httpx.RequestError as error:
            raise self.broken(error) from error
        raise _problem.from_response(response)

    def _locate(self) -> _endpoint.Endpoint:
        """Asks the home each time, since a restarted server may have another port."""
        if self.endpoint.home is not None:
            try:
                self.endpoint = _endpoint.in_home(self.endpoint.home)
            except NoServerError:
                raise self.broken("it has stopped") from None
        return self.endpoint


def json_of(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise _problem.not_paddock(response) from None


def _changed() -> TransferError:
    return TransferError("the connection broke, and the content has changed since; read it again")
