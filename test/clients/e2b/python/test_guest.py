import e2b
import httpx
import pytest
from conftest import sh, until


def test_commands(box):
    assert sh(box, "echo $A $(whoami) $PWD", envs={"A": "語"}, user="root", cwd="/tmp") == "語 root /tmp"
    with pytest.raises(e2b.CommandExitException) as failed:
        sh(box, "echo out; echo err >&2; exit 3")
    assert (failed.value.stdout, failed.value.stderr, failed.value.exit_code) == ("out\n", "err\n", 3)
    with pytest.raises(e2b.TimeoutException):
        sh(box, "sleep 600", timeout=1)
    until(lambda: box.commands.list() == [])
    with pytest.raises(e2b.AuthenticationException):
        sh(box, "true", user="stranger")


def test_background_commands(box):
    cat = box.commands.run("cat", background=True, stdin=True)
    cat.disconnect()
    assert [(p.pid, p.args[-1]) for p in box.commands.list()] == [(cat.pid, "cat")]
    again = box.commands.connect(cat.pid)
    box.commands.send_stdin(cat.pid, "typed")
    box.commands.close_stdin(cat.pid)
    assert again.wait().stdout == "typed"

    sleeper = box.commands.run("sleep 600", background=True)
    assert sleeper.kill()
    with pytest.raises(e2b.CommandExitException):
        sleeper.wait()
    assert not box.commands.kill(sleeper.pid)


def test_terminals(sdk, box):
    shown = []
    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80), **({"on_data": shown.append} if sdk.is_async else {}))
    box.pty.send_stdin(terminal.pid, b"touch /tmp/reading; read; stty size; exit\n")
    # Wait until the shell has left its prompt, where readline could restore the old size.
    sh(box, "until rm /tmp/reading; do sleep 0.05; done")
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=111))
    box.pty.send_stdin(terminal.pid, b"\n")
    assert terminal.wait(**({} if sdk.is_async else {"on_pty": shown.append})).exit_code == 0
    assert b"30 111" in b"".join(shown)


def test_files(box):
    content = bytes(range(256)) * 4096
    assert box.files.write("a/語 b.bin", content, gzip=True, metadata={"kind": "test"}).path == "/home/user/a/語 b.bin"
    assert box.files.read("a/語 b.bin", format="bytes") == content
    info = box.files.get_info("a/語 b.bin")
    assert (info.size, info.owner, info.permissions) == (len(content), "user", "-rw-r--r--")
    assert info.metadata == {"kind": "test"}

    box.files.write_files([{"path": "a/c/one", "data": "1"}, {"path": "a/two", "data": "2"}])
    assert [box.files.make_dir("a/d") for _ in range(2)] == [True, False]
    box.files.rename("a/two", "a/d/two")
    box.files.remove("a/c")
    assert [e.path for e in box.files.list("a", depth=2)] == ["/home/user/a/" + n for n in ("d", "d/two", "語 b.bin")]
    with pytest.raises(e2b.NotFoundException):
        box.files.read("a/c/one")


def test_watching(sdk, box):
    seen = []
    box.files.make_dir("watched/below")
    watch = box.files.watch_dir("watched", recursive=True, **({"on_event": seen.append} if sdk.is_async else {}))
    sh(box, "echo x > watched/below/file; rm watched/below/file")

    def ended():
        seen.extend([] if sdk.is_async else watch.get_new_events())
        return seen and seen[-1].type == e2b.FilesystemEventType.REMOVE

    until(ended)
    watch.stop()
    assert {(e.name, e.type.value) for e in seen} == {("below/file", kind) for kind in ("create", "write", "remove")}


def test_signed_urls_find_their_sandbox(sdk, box):
    other = sdk.Sandbox.create()
    for each in (box, other):
        httpx.post(each.upload_url("a b"), files={"file": each.sandbox_id.encode()}, timeout=120).raise_for_status()
    for each in (box, other):
        assert httpx.get(each.download_url("a b", use_signature_expiration=600), timeout=120).text == each.sandbox_id
    assert httpx.get(box.download_url("a b", use_signature_expiration=-5), timeout=120).status_code == 401
