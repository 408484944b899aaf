from datetime import UTC, datetime, timedelta

import e2b
import pytest
from conftest import serve, sh, until, visit


def count_in_memory(box):
    """Starts a process that keeps a count only in memory, and returns a function that increments it."""
    sh(box, "mkfifo ask answer")
    box.commands.run("while read < ask; do echo $((++n)) > answer; done", background=True, timeout=0).disconnect()
    return lambda at: int(sh(at, "echo > ask; cat answer"))


def test_create_describe_and_kill(sdk):
    box = sdk.Sandbox.create(timeout=600, metadata={"a&b": "50% 語"}, envs={"GIVEN": "x y"})
    assert sh(box, "echo $GIVEN $E2B_SANDBOX $E2B_SANDBOX_ID $(whoami) $PWD") == (
        f"x y true {box.sandbox_id} user /home/user"
    )
    info = box.get_info()
    assert (info.metadata, info.state, info.name) == ({"a&b": "50% 語"}, e2b.SandboxState.RUNNING, "base")
    assert abs(info.end_at - info.started_at - timedelta(minutes=10)) < timedelta(minutes=2)

    box.set_timeout(3600)
    sdk.Sandbox.connect(box.sandbox_id, timeout=60)
    assert box.get_info().end_at > datetime.now(UTC) + timedelta(minutes=50), "a connect only extends"
    usage = until(box.get_metrics)[-1]
    assert 0 < usage.mem_used < usage.mem_total == info.memory_mb << 20

    assert (box.kill(), box.kill(), box.is_running()) == (True, False, False)
    with pytest.raises(e2b.NotFoundException):
        sdk.Sandbox.connect(box.sandbox_id)


def test_a_timeout_kills(box):
    box.set_timeout(1)
    until(lambda: not box.is_running())
    with pytest.raises(e2b.NotFoundException):
        box.get_info()


def test_lists_are_filtered_and_paged(sdk):
    made = [sdk.Sandbox.create("shell", metadata={"k&": "a=b %"}).sandbox_id for _ in range(3)]
    other = sdk.Sandbox.create("shell")
    pages = sdk.Sandbox.list(e2b.SandboxQuery(metadata={"k&": "a=b %"}), limit=2)
    assert [[s.sandbox_id for s in pages.next_items()] for _ in range(2)] == [made[:0:-1], made[:1]]
    assert not pages.has_next
    other.pause()
    paused = sdk.Sandbox.list(e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])).next_items()
    assert [s.sandbox_id for s in paused] == [other.sandbox_id]


def test_pause_keeps_memory_unless_told_not_to(box):
    count = count_in_memory(box)
    assert count(box) == 1
    assert (box.pause(), box.pause(), box.is_running()) == (True, False, False)
    with pytest.raises(e2b.SandboxException):
        sh(box, "true")
    assert count(box.connect()) == 2

    box.pause(keep_memory=False)
    assert (box.connect().commands.list(), box.files.exists("ask")) == ([], True)


def test_traffic_resumes_what_a_timeout_paused(sdk):
    box = sdk.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    serve(box)
    for traffic in (lambda: visit(box, 8000).raise_for_status(), lambda: sh(box, "true")):
        box.set_timeout(0)
        until(lambda: box.get_info().state == e2b.SandboxState.PAUSED)
        traffic()
        assert box.get_info().end_at > datetime.now(UTC) + timedelta(minutes=3)


def test_snapshots_and_forks_have_the_memory(sdk, box, name):
    count = count_in_memory(box)
    assert count(box) == 1
    snapshot = box.create_snapshot(name)
    copies = [sdk.Sandbox.create(snapshot.snapshot_id), *box.fork(count=2, timeout=300)]
    assert [count(copy) for copy in [*copies, box]] == [2, 2, 2, 2]
    assert [sh(copy, "echo $E2B_SANDBOX_ID") for copy in copies] == [copy.sandbox_id for copy in copies]

    assert [s.snapshot_id for s in box.list_snapshots().next_items()] == [snapshot.snapshot_id]
    assert [sdk.Sandbox.delete_snapshot(snapshot.snapshot_id) for _ in range(2)] == [True, False]
