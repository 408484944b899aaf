"""Behavior when connections break or the server is killed."""

import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import cli, kill_server, server_pid, until

import paddock

LINES = "".join(f"{n}語\n" for n in range(1, 60_001))
PRINT_LINES = "seq -f %.0f語 60000; exit 9"


def test_events_resume(relayed_box, relay):
    relay.cut("/events", after=200_000, times=2)
    command = relayed_box.start(PRINT_LINES)
    assert "".join(output.text for output in command.stream()) == LINES
    assert (command.info.exit_code, relay.cuts) == (9, 2)


def test_bytes_resume(relayed_box, relay):
    relay.cut("/output", after=100_000, times=3)
    assert b"".join(relayed_box.start(PRINT_LINES).output()) == LINES.encode() and relay.cuts == 3


def test_a_cell_resumes(relayed_box, relay):
    relay.cut("/events", after=1000)
    texts = []
    relayed_box.code("for n in range(40): display(n)", on_result=lambda result: texts.append(result.text))
    assert texts == [str(n) for n in range(40)] and relay.cuts == 1


def test_a_lost_reply_does_not_repeat_the_work(sdk, client, relayed_box, relay, name):
    relay.cut("POST", after=0, times=2)
    assert relayed_box.run(f"echo once >> {name}; cat {name}").stdout == "once\n" and relay.cuts == 2

    command = relayed_box.start(["cat"], stdin_open=True)
    relay.cut("/stdin", after=0)
    command.write("once", close=True)
    assert command.wait().stdout == "once" and relay.cuts == 1

    with sdk.Client(relay.url, client.api_key) as through:
        through.me()
        relay.cut("POST", after=0)
        with through.sandboxes.create(name=name, labels={"test": name}) as made:
            assert made.created and relay.cuts == 1
    assert client.sandboxes.list(labels={"test": name}) == []


def test_an_upload_is_retried_only_if_its_source_can_be_reread(relayed_box, relay, name):
    relay.cut("PUT", after=0)
    assert relayed_box.files.write(name, io.BytesIO(b"data")).size == 4 and relay.cuts == 1
    relay.cut("PUT", after=0)
    with pytest.raises(paddock.ConnectionFailedError):
        relayed_box.files.write(name, iter([b"more"]))
    assert relayed_box.files.read(name) == b"more"


def test_a_download_resumes_and_never_splices_two_versions(relayed_box, relay, box, name, tmp_path):
    data = random.Random(1).randbytes(1 << 20)
    box.files.write(name, data)
    relay.cut("/files?", after=300_000, times=2)
    assert relayed_box.files.read(name) == data and relay.cuts == 2

    relay.cut("/files?", after=300_000, then=lambda: box.files.write(name, data[::-1]))
    with pytest.raises(paddock.TransferError, match="changed"):
        relayed_box.files.download(name, tmp_path / "copy")
    assert list(tmp_path.iterdir()) == []


def test_without_retries_a_broken_stream_raises(sdk, client, relay, box):
    with sdk.Client(relay.url, client.api_key, retry_for=0) as no_retries:
        relay.cut("/events", after=1000)
        command = no_retries.sandboxes.get(box.id).start(PRINT_LINES)
        with pytest.raises(paddock.ConnectionFailedError):
            list(command.stream())
        assert command.wait().exit_code == 9


def test_a_killed_server_goes_unnoticed(box, name):
    command = box.start("echo before; read line; echo $line; exit 9", stdin_open=True)
    outputs = command.stream()
    assert next(outputs).text == "before\n"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(box.run, f"echo once >> {name}; until [ -e {name}.go ]; do sleep 0.05; done; cat {name}")
        rest = pool.submit(lambda: "".join(output.text for output in outputs))
        until(lambda: box.files.exists(name))
        kill_server()
        writing = pool.submit(command.write, "after\n")
        cli("env")
        box.files.write(f"{name}.go", "")
        writing.result()
        assert (rest.result(), command.info.exit_code, waiting.result().stdout) == ("after\n", 9, "once\n")


def test_shutting_down(sdk, monkeypatch, tmp_path):
    monkeypatch.setenv("PADDOCK_HOME", str(tmp_path))
    cli("env")
    try:
        with sdk.Client() as client:
            assert client.server.shutdown().stopped == 0
        until(lambda: server_pid() is None)
        with pytest.raises(paddock.NoServerError, match="paddock env"):
            sdk.Sandbox.create()
    finally:
        cli("shutdown", "--force")
