"""Behavior under asyncio, threads, child processes and Ctrl-C."""

import asyncio
import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from support import until

import paddock
from paddock import AsyncSandbox, Sandbox

SOURCE = Path(paddock.__file__).parents[1]


@pytest.fixture(scope="module")
def plain():
    with Sandbox.create() as box:
        yield box


def test_sandboxes_at_once():
    async def main():
        boxes = await asyncio.gather(*(AsyncSandbox.create() for _ in range(3)))
        await asyncio.gather(*(box.files.write("id", box.id) for box in boxes))
        read = await asyncio.gather(*(box.files.read_text("id") for box in boxes * 10))
        await asyncio.gather(*(box.delete() for box in boxes))
        assert read == [box.id for box in boxes] * 10 and len(set(read)) == 3

    asyncio.run(main())


def test_threads_share_a_handle(plain):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: int(plain.run(["echo", str(n)]).stdout), range(12))) == list(range(12))


def test_a_handle_outlives_its_loop_and_takes_asynchronous_data(plain):
    seen = []

    async def chunks():
        yield b"one "
        yield b"two"

    async def note(text):
        await asyncio.sleep(0)
        seen.append(text)

    box = asyncio.run(AsyncSandbox.connect(plain.id))
    asyncio.run(box.files.write("a", chunks()))
    asyncio.run(box.run("cat a", on_stdout=note))
    assert "".join(seen) == "one two"


def test_a_client_that_is_dropped_closes_its_connections(recwarn):
    async def main():
        await paddock.AsyncClient().me()
        gc.collect()
        await asyncio.sleep(0)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(main())
    paddock.Client().me()
    gc.collect()
    assert not recwarn.list


def test_cancelling_kills_the_command_and_deletes_the_sandbox():
    async def main():
        began, made, codes = asyncio.Event(), [], []

        async def work():
            async with AsyncSandbox.create() as box:
                made.append(box)
                try:
                    await box.run("echo began; sleep 600", on_stdout=lambda _: began.set())
                finally:
                    codes.extend(command.info.exit_code for command in await box.commands())

        task = asyncio.create_task(work())
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert codes == [137]
        with pytest.raises(paddock.SandboxNotFoundError):
            await made[0].refresh()

    asyncio.run(main())


def test_an_interrupted_create_or_fork_leaves_nothing(name):
    made = []

    def interrupt_the_first_reply(response):
        if response.request.method == "POST" and (key := response.request.headers["Idempotency-Key"]) not in made:
            made.append(key)
            assert response.is_success
            raise KeyboardInterrupt

    with httpx.Client(event_hooks={"response": [interrupt_the_first_reply]}, trust_env=False) as http:
        sandboxes = paddock.Client(http_client=http).sandboxes
        with Sandbox.create(name=name, labels={"test": name}) as box:
            for call in (
                lambda: sandboxes.create(labels={"test": name}),
                lambda: sandboxes.create(name=name),
                sandboxes.get(name).fork,
            ):
                with pytest.raises(KeyboardInterrupt):
                    call()
                assert [each.id for each in sandboxes.list(labels={"test": name})] == [box.id]


def test_a_child_process_has_connections_of_its_own(plain):
    program = (
        f"import os, paddock; box = paddock.Sandbox.connect({plain.id!r}); child = os.fork(); me = str(os.getpid())\n"
        "assert all(box.run(['printf', me]).stdout == me for _ in range(5))\n"
        "assert not child or os.wait()[1] == 0"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=SOURCE, check=True)


def test_ctrl_c_interrupts_the_cell(plain):
    program = (
        "import paddock, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"paddock.Sandbox.connect({plain.id!r}).code("
        "'mark=kept; echo began; sleep 600', language='bash', on_stdout=lambda text: print(text, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=SOURCE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"began\n"
        until(lambda: ["sleep", "600"] in [each.argv for each in plain.processes()])
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert [context.state for context in plain.contexts.list()] == ["idle"]
    assert plain.code("echo $mark", language="bash").stdout == "kept\n"
