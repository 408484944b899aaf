# Generated from _async/transport.py by generate_sync.py. DO NOT EDIT.
"""Sends requests with retries, and resumes streams after broken connections."""

import functools
import hashlib
from collections.abc import Generator, Mapping
from contextlib import closing, contextmanager
from typing import IO, Any, TypeVar

import httpx

from .. import _endpoint, _problem
from .._events import Event, EventParser
from .._request import Request
from .._retry import FIRST_CONTACT_WINDOW, RETRY_FOR, Retry
from .._route import Route
from .._trace import trace_headers
from .._version import __version__
from .._wire import load
from ..errors import APIError, ConnectionFailedError, NoServerError, TransferError
from . import runtime
from .pools import SHARED, Pools

T = TypeVar("T")

CALL_ERRORS = (APIError, ConnectionFailedError)
# A call has no read timeout, because it returns when its work is done. An event stream can have a timeout, because the
# server sends something at least every 15 seconds.
_CALL_TIMEOUT = httpx.Timeout(None, connect=15)
_EVENTS_TIMEOUT = httpx.Timeout(60, connect=15)
_BRIEF_TIMEOUT = httpx.Timeout(10)


class Transport:
    def __init__(self, endpoint: _endpoint.Endpoint, retry_for: float, http: httpx.Client | None) -> None:
        self.endpoint = endpoint
        self.pools = Pools()
        self._retry_for = retry_for
        self._http = http
        self._route = Route.to(endpoint.url)
        # A server that was found through its lock file is known to have been running.
        self._has_answered = endpoint.home is not None

    @staticmethod
    def default() -> "Transport":
        """Returns a transport for the server that the environment names now. It uses the shared connection pools."""
        transport = Transport(_endpoint.find(None, None, None), RETRY_FOR, None)
        transport.pools = SHARED
        return transport

    def send(self, request: Request) -> httpx.Response:
        """Sends a request, with retries, and returns the successful response with its body read."""
        retry = Retry()
        while True:
            try:
                with self.attempt(request) as response:
                    response.read()
                return response
            except CALL_ERRORS as error:
                if request.body and request.body.consumed:
                    raise
                self.wait_before_retry(retry, error)

    def send_once(self, request: Request) -> httpx.Response:
        """Like `send`, but with no retries and a short timeout."""
        with self.attempt(request, _BRIEF_TIMEOUT) as response:
            response.read()
        return response

    def fetch(self, kind: type[T], request: Request) -> T:
        return load(kind, json_of(self.send(request)))

    def items(self, kind: type[T], path: str, query: Mapping[str, object] | None = None) -> list[T]:
        """Fetches every page of a list, and returns all of the items."""
        request = Request("GET", path, query=query)
        items: list[T] = []
        while True:
            page = json_of(self.send(request))
            items += [load(kind, item) for item in page["items"]]
            if not page.get("next_cursor"):
                return items
            request.query["cursor"] = page["next_cursor"]

    def events(self, path: str, query: Mapping[str, object] | None = None) -> Generator[Event, None]:
        """Yields each server-sent event once, up to `exit` or `end`. A stream that stops earlier is resumed."""
        request = Request("GET", path, query=query, headers={"Accept": "text/event-stream"})
        retry = Retry()
        while True:
            last = None
            try:
                with self.attempt(request, _EVENTS_TIMEOUT) as response:
                    parser = EventParser()
                    # Read past the last event to the end of the body, so that the connection can be reused.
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
                    raise self.connection_error("the stream stopped")
            except CALL_ERRORS as error:
                if last is None:
                    self.wait_before_retry(retry, error)
                    continue
            yield last
            return

    def chunks(self, request: Request) -> Generator[bytes, None]:
        """Yields a response body in chunks.

        After a broken connection it reads the body again from the start, and checks that the part already yielded is
        unchanged, so two versions of a file are never spliced together.
        """
        retry = Retry()
        yielded = 0
        yielded_hash = hashlib.sha256()
        while True:
            try:
                with self.attempt(request) as response:
                    to_skip = yielded
                    skipped_hash = hashlib.sha256()
                    for chunk in response.iter_bytes():
                        if to_skip:
                            old = chunk[:to_skip]
                            chunk = chunk[to_skip:]
                            skipped_hash.update(old)
                            to_skip -= len(old)
                            if not to_skip and skipped_hash.digest() != yielded_hash.digest():
                                raise _content_changed_error()
                        if chunk:
                            retry.reset()
                            yielded += len(chunk)
                            yielded_hash.update(chunk)
                            yield chunk
                if to_skip:
                    raise _content_changed_error()
                return
            except CALL_ERRORS as error:
                self.wait_before_retry(retry, error)

    def save(self, request: Request, file: IO[bytes]) -> None:
        with closing(self.chunks(request)) as chunks:
            for chunk in chunks:
                runtime.run_blocking(functools.partial(file.write, chunk))

    def upgrade(self, request: Request) -> httpx.Response:
        """Sends a request to upgrade the connection, with retries. The caller must close the response."""
        retry = Retry()
        while True:
            try:
                return self._open(request, _CALL_TIMEOUT)
            except CALL_ERRORS as error:
                self.wait_before_retry(retry, error)

    @contextmanager
    def attempt(self, request: Request, timeout: httpx.Timeout = _CALL_TIMEOUT) -> Generator[httpx.Response, None]:
        """Makes one attempt at a request. It yields a successful response, and raises for any other."""
        response = self._open(request, timeout)
        try:
            yield response
        except httpx.RequestError as error:
            raise self.connection_error(error) from error
        finally:
            response.close()

    def wait_before_retry(self, retry: Retry, error: Exception) -> None:
        """Sleeps until the next attempt is due, or raises the error if there should be no more attempts."""
        window = self._retry_for if self._has_answered else min(self._retry_for, FIRST_CONTACT_WINDOW)
        seconds = retry.next_delay(error, window)
        if seconds is None:
            raise error
        runtime.sleep(seconds)
        # A server that reports being unavailable is running, but its attempts must not restart the retry window, or the
        # retries would never end.
        retry.start_attempt(server_is_up=not getattr(error, "code", None) and self._is_up())

    def _is_up(self) -> bool:
        try:
            self.send_once(Request("GET", "/healthz"))
        except CALL_ERRORS:
            return False
        return True

    def connection_error(self, cause: object) -> ConnectionFailedError:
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
        content = runtime.request_content(request.body.open()) if request.body else None
        if request.body and request.body.length is not None:
            headers["Content-Length"] = str(request.body.length)
        url = endpoint.url + request.target()
        try:
            built = http.build_request(request.method, url, headers=headers, content=content, timeout=timeout)
        except httpx.InvalidURL as error:
            raise ValueError(f"the request's URL is invalid: {error}; check the names and paths in the call") from None
        try:
            response = http.send(built, stream=True, follow_redirects=False)
            self._has_answered = True
            if response.status_code < 300:
                return response
            with closing(response):
                response.read()
        except httpx.RequestError as error:
            raise self.connection_error(error) from error
        raise _problem.from_response(response)

    def _locate(self) -> _endpoint.Endpoint:
        """Returns the server's address. A home is read every time, because a restarted server may use another port."""
        if self.endpoint.home is not None:
            try:
                self.endpoint = _endpoint.in_home(self.endpoint.home)
            except NoServerError:
                raise self.connection_error("the server has stopped") from None
        return self.endpoint


def json_of(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise _problem.not_paddock(response) from None


def _content_changed_error() -> TransferError:
    return TransferError("the content changed while the connection was broken; read it again")
