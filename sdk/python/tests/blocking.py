"""Wraps the asynchronous client in a blocking interface, so that each test is written once and runs on both clients."""

import asyncio
import inspect
import threading

import paddock

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, daemon=True).start()


def _run(awaitable):
    async def wait():
        return await awaitable

    return asyncio.run_coroutine_threadsafe(wait(), _loop).result()


def _wrap(value):
    if inspect.isawaitable(value):
        return _wrap(_run(value))
    if isinstance(value, list):
        return [_wrap(item) for item in value]
    if inspect.isasyncgen(value):
        return _iterate(value)
    if inspect.isroutine(value) or (value if inspect.isclass(value) else type(value)).__name__.startswith("Async"):
        return Blocking(value)
    return value


def _unwrap(value):
    return value.inner if isinstance(value, Blocking) else value


def _iterate(generator):
    try:
        while (item := _run(anext(generator, None))) is not None:
            yield item
    finally:
        _run(generator.aclose())


class Blocking:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return _wrap(getattr(self.inner, name))

    def __call__(self, *args, **kwargs):
        return _wrap(self.inner(*map(_unwrap, args), **{name: _unwrap(value) for name, value in kwargs.items()}))

    def __enter__(self):
        return _wrap(self.inner.__aenter__())

    def __exit__(self, *error):
        return _wrap(self.inner.__aexit__(*error))

    def __iter__(self):
        return _iterate(aiter(self.inner))


class AsyncSDK:
    Client = Blocking(paddock.AsyncClient)
    Sandbox = Blocking(paddock.AsyncSandbox)
    Toolbox = Blocking(paddock.AsyncToolbox)
