from datetime import timedelta

import httpx
import pytest

import paddock


def ids(client, label):
    return {box.id for box in client.sandboxes.list(labels={"test": label})}


def test_sandbox_info_reflects_create_and_update(sdk, client, name):
    labels = {"test": name, "odd": "a&b=c, é"}
    with sdk.Sandbox.create(
        name=name, memory="512m", ttl=timedelta(hours=1), idle=0, labels=labels, env={"A": "1"}
    ) as box:
        first = box.info
        assert (first.state, first.memory, first.idle, first.labels) == ("running", 512 << 20, 0, labels)
        assert box.extend("30m").expires_at - first.expires_at == timedelta(minutes=30)
        assert [found.id for found in sdk.Sandbox.list(labels=labels, state="running")] == [box.id]
        box.update(name=name + "-2", labels={"odd": None}, ttl=0)
        assert (box.info.labels, box.info.expires_at) == ({"test": name}, None)
        assert box.run("echo $A").stdout == "1\n" and box.usage().memory > 0
        client.sandboxes.delete(name + "-2")
    with pytest.raises(paddock.SandboxNotFoundError):
        box.refresh()


def test_searching_and_measuring(sdk, client, name):
    with sdk.Sandbox.create(name=name) as box:
        (child,) = box.fork()
        assert [found.id for found in sdk.Sandbox.list(search=f"base {name.upper()}")] == [box.id]
        assert [found.id for found in sdk.Sandbox.list(lineage=box.id, order="newest")] == [child.id, box.id]
        child.pause()
        (measured,) = client.sandboxes.measurements([name, child.id], last=1)
        (sample,) = measured.samples
        assert measured.sandbox == box.id and sample.memory > 0 and sample.at > box.info.created_at
        assert client.sandboxes.measurements([]) == []


def test_a_with_block_deletes_nested_forks_unless_they_are_kept(sdk, client, name):
    with pytest.raises(ZeroDivisionError), sdk.Sandbox.create(labels={"test": name}) as box:
        child, kept = box.fork(2)
        (grandchild,) = child.fork()
        assert ids(client, name) == {box.id, child.id, kept.id, grandchild.id}
        kept.keep()
        child.delete()
        raise ZeroDivisionError
    assert ids(client, name) == {kept.id}
    kept.delete()


def test_a_with_block_does_not_delete_an_existing_sandbox(sdk, client, name):
    with sdk.Sandbox.create(name=name, labels={"test": name}) as box:
        with sdk.Sandbox.create(name=name) as again:
            assert (again.id, again.created, box.created) == (box.id, False, True)
        with sdk.Sandbox.connect(name) as connected:
            assert connected.fork()[0].info.parent == box.id
        assert ids(client, name) == {box.id}
    assert ids(client, name) == set()


def test_a_stream_can_wait_through_a_pause(fresh):
    command = fresh.start(["cat"], stdin_open=True)
    outputs = command.stream(through_pauses=True)
    command.write("before\n")
    assert next(outputs).text == "before\n"
    assert fresh.pause().state == "paused"
    command.write("after\n", close=True)
    assert "".join(output.text for output in outputs) == "after\n"


def test_a_command_lives_through_pauses(sdk, client, fresh):
    command = fresh.start(["cat"], stdin_open=True)
    outputs = command.stream()
    command.write(sent := "first\n")
    next(outputs)
    assert fresh.pause().state == "paused"
    with pytest.raises(paddock.SandboxInterruptedError):
        next(outputs)
    assert client.sandboxes.get(fresh.id).info.state == "paused"
    for wake in (lambda: sdk.Sandbox.connect(fresh.id).info, fresh.resume):
        fresh.pause()
        assert wake().state == "running"
        fresh.command(command.id).write(text := "x" * 65536 + "tail\n")
        sent += text
    command.close_stdin()
    assert command.wait().stdout == sent


def test_snapshots_changes_and_rewinding(sdk, client, fresh, name, tmp_path):
    fresh.files.write("d/notes", "one\n")
    before = fresh.snapshot(name, files_only=True)
    fresh.files.write("d/notes", "two\n")
    (change,) = fresh.changes("d/notes", from_snapshot=name, diffs=True)
    assert change.type == "changed" and "-one\n+two\n" in change.diff

    old = client.snapshots.files(name)
    assert old.read("d/notes") == b"one\n" and [entry.name for entry in old.list("d")] == ["notes"]
    assert (old.download("d", tmp_path) / "notes").read_text() == "one\n"
    assert client.snapshots.list(sandbox=fresh.id, reason="requested") == [client.snapshots.get(name)]
    with sdk.Sandbox.create(from_snapshot=before) as copy:
        assert copy.files.read("d/notes") == b"one\n"

    rewound = fresh.rewind(before)
    assert (rewound.snapshot, rewound.effects, fresh.files.read("d/notes")) == (before.id, [], b"one\n")
    assert client.snapshots.files(rewound.undo).read("d/notes") == b"two\n"
    client.snapshots.delete(name)
    with pytest.raises(paddock.NotFoundError):
        client.snapshots.get(name)


def test_steps_are_listed_undone_and_rewound(fresh, name):
    fresh.files.write("notes", "one\n")
    removal = fresh.run("rm notes; touch junk")
    assert [step.kind for step in fresh.steps()] == ["command", "file"]
    assert [change.type for change in fresh.changes(command=removal)] == ["added", "removed"]

    undone = fresh.undo(except_paths="junk")
    assert [(change.type, change.path) for change in undone.changes] == [("added", "/home/user/notes")]
    assert (fresh.files.read("notes"), fresh.step(removal).undone_by) == (b"one\n", undone.id)
    fresh.files.write("notes", "two\n")
    with pytest.raises(paddock.ConflictError, match="/home/user/notes"):
        fresh.undo(undone)

    fresh.start("exec sleep 600")
    assert fresh.preview_rewind(before=removal).ends_processes
    assert not fresh.rewind(before=removal).memory and fresh.files.read("notes") == b"one\n"
    assert [fork.info.name for fork in fresh.fork(name=name, numbered=True)] == [name + "-1"]


def test_network_rules_secrets_and_audited_refusals(sdk, client, name):
    secret = name.upper().replace("-", "_")
    client.secrets.set(secret, "real-value", scope="api.mock.test")
    assert client.secrets.set(secret, "real-value-2").version == 2
    with sdk.Sandbox.create(allow="a.mock.test", secrets=[f"KEY={secret}"]) as box:
        assert box.run("printf $KEY").stdout == box.network.get().secrets[0].placeholder
        box.network.allow("b.mock.test")
        box.network.deny("c.mock.test")
        rules = box.network.remove("a.mock.test").rules
        assert rules == [paddock.Rule("deny", "c.mock.test"), paddock.Rule("allow", "b.mock.test")]
        assert not box.run("curl -f http://c.mock.test/").ok
        refusal = next(client.audit.follow(sandbox=box.id, types=["net.refusal"]))
        assert "c.mock.test" in refusal.target and refusal.outcome == "denied"
        assert box.network.revoke(secret).secrets == [] and box.network.grant(secret).secrets[0].variable == secret
        changed = box.network.update(rules=[], max_bandwidth="1m")
        assert (changed.rules, changed.max_bandwidth) == ([], 1 << 20)
    client.secrets.delete(secret)
    assert secret not in [each.name for each in client.secrets.list()]


SERVER = """
import socket
listener = socket.create_server(("127.0.0.1", 8123))
print("ready", flush=True)
with listener.accept()[0] as peer:
    peer.sendall(b"hello")
    peer.sendall(peer.makefile("rb").read()[::-1])
with listener.accept()[0] as peer:
    peer.recv(65536)
    peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\npage")
"""


def test_ports(box):
    with pytest.raises(ConnectionRefusedError):
        box.ports.connect(8123)
    next(box.start(["python3", "-c", SERVER], background=True).stream())
    with box.ports.connect(8123) as connection:
        assert connection.read() == b"hello"
        with pytest.raises(TimeoutError):
            connection.read(timeout=0.01)
        connection.write(b"\x00\xffabc")
        connection.write_eof()
        assert b"".join(iter(connection.read, b"")) == b"cba\xff\x00"

    port = box.ports.open(8123)
    url = httpx.URL(port.url)
    headers = {"Host": url.netloc.decode(), "Paddock-Token": port.token}
    assert httpx.get(f"http://127.0.0.1:{url.port}", headers=headers, verify=False, timeout=None).text == "page"
    assert box.ports.list() == [port]
    box.ports.close(8123)
    assert box.ports.list() == []
