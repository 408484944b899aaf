"""Coding agents' turns, batches, GPU leases, usage and quotas."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

import paddock

AGENT = (Path(__file__).resolve().parents[3] / "test" / "model" / "agent.py").read_text()
HARNESS = "acp:python3 /home/user/agent.py"


@pytest.fixture(scope="module")
def agent(sdk):
    tools = [paddock.MCPServer("tools", command="true")]
    with sdk.Sandbox.create(harness=HARNESS, model="small", mcp_servers=tools) as box:
        assert (box.info.agent.harness, box.info.agent.mcp_servers, box.info.gpu) == (HARNESS, tools, None)
        box.files.write("agent.py", AGENT)
        yield box


def test_turns_can_be_followed_forked_and_rewound_to(client, agent):
    first = agent.prompt("edit a.txt one\nsettings", turn="mine")
    events = list(first)
    assert [event.number for event in events] == list(range(1, first.info.events + 1))
    assert (events[0].type, events[-1].state) == ("prompt", "completed")
    assert [event.path for event in events if "+one" in event.text] == ["/home/user/a.txt"]
    assert list(first.events(after=len(events) - 1)) == events[-1:]
    done = first.wait()
    assert done.ok and done.reply.strip() == '["small", ["tools"]]'
    assert [(file.path, file.type) for file in done.files] == [("/home/user/a.txt", "added")]
    assert agent.prompt("edit a.txt one\nsettings", turn="mine").id == agent.turn(1).id == first.id

    failed = agent.prompt("edit a.txt two\nfail").wait()
    assert (failed.ok, failed.state) == (False, "failed") and "the model is away" in failed.error
    assert [turn.id for turn in agent.turns(session="main")] == [first.id, agent.turn().id]
    assert [turn.id for turn in client.turns.list(sandbox=agent.id, order="newest")] == [failed.id, first.id]
    assert client.turns.get(failed.id).info == failed

    (fork,) = agent.fork(turn=first)
    assert (fork.files.read_text("a.txt"), agent.files.read_text("a.txt")) == ("one\n", "two\n")
    assert agent.rewind(turn=1).snapshot == done.checkpoint
    with pytest.raises(paddock.NotFoundError) as raised:
        agent.rewind(turn=1, session="other")
    assert raised.value.code == "turn_not_found"


def test_answering_and_cancelling_over_a_connection_that_breaks(sdk, client, agent, relay):
    with sdk.Client(relay.url, client.api_key) as through:
        box, seen = through.sandboxes.get(agent.id), []
        relay.cut("/events", after=700, times=2)
        with box.prompt("ask echo yes\nask echo no\nwait never", session="asks", permissions="ask") as turn:
            for event in turn:
                seen.append(event)
                if (request := event.permission) and not request.answer:
                    turn.approve(request) if request.tool.title == "echo yes" else turn.deny()
                if "refused" in event.text:
                    break
            assert [each.id for each in box.turns(unended=True)] == [turn.id]
            with pytest.raises(paddock.ConflictError):
                turn.approve()
    assert [event.number for event in seen] == list(range(1, len(seen) + 1)) and relay.cuts == 2
    assert [event.text for event in seen if event.type == "text"] == ["yes\n", "refused\n"]
    assert {"command": "echo yes"} in [event.tool.input for event in seen if event.tool]
    assert turn.info.state == "cancelled"


def test_the_catalogue(client):
    (default,) = [harness for harness in client.harnesses() if harness.default]
    assert default.providers[0].secret


def test_batches(client, name):
    tasks = [
        {"id": "command", "command": "echo $WORD | tee out; exit 3", "outputs": "out", "timeout": timedelta(hours=1)},
        {
            "id": "prompt",
            "prompt": "say hello",
            "command": None,
            "files": [{"path": "agent.py", "text": AGENT}],
            "check": "cat score",
            "check_files": {"score": "score: 0.5"},
        },
    ]
    batch = client.batches.start(iter(tasks), name=name, harness=HARNESS, env={"WORD": "word"}, memory=None)
    results = list(batch)
    command, prompt = sorted(results, key=lambda result: result.id)
    assert (command.ok, command.exit_code, command.stdout) == (False, 3, "word\n")
    assert (prompt.ok, prompt.score, prompt.reply.strip()) == (True, 0.5, "hello")
    assert (batch.info.score, batch.info.counts) == (0.25, {"passed": 1, "failed": 1})
    assert client.batches.get(name).results() == results
    assert client.volumes.files(batch.info.volume).read(command.outputs + "/out") == b"word\n"

    stopped = client.batches.start([{"id": "command", "command": "sleep 600"}], repeat=3, concurrency=1)
    assert (stopped.cancel().state, stopped.wait().done) == ("cancelled", 3)
    assert client.batches.compare(name, stopped).unpaired == 2
    assert [each.id for each in client.batches.list(order="newest")] == [stopped.id, batch.id]
    client.batches.delete(name)
    assert [each.id for each in client.batches.list()] == [stopped.id]
    stopped.delete()


def test_errors_explain_an_invalid_batch(client):
    with pytest.raises(TypeError, match="did you mean 'command'"):
        client.batches.start([{"id": "a", "comand": "true"}])
    with pytest.raises(TypeError, match="not a task"):
        client.batches.start({"id": "a", "command": "true"})
    with pytest.raises(paddock.InvalidRequestError, match="omit name, ttl, idle"):
        client.batches.start([{"id": "a", "command": "true"}], ttl="1h")


def test_gpu_leases(client, agent):
    lease = agent.lease_gpu(r"printf '語\350'; echo $WORD | tee out >&2; exit 3", env={"WORD": "word"}, outputs="out")
    stdout, stderr = [], []
    done = lease.wait(on_stdout=stdout.append, on_stderr=stderr.append)
    assert (done.ok, done.state, done.exit_code, done.device) == (False, "completed", 3, "stand-in-0")
    assert ("".join(stdout), "".join(stderr), agent.files.read_text("out")) == ("語\ufffd", "word\n", "word\n")
    again = client.gpu_leases.get(lease.id)
    assert b"".join(output.data for output in again if output.stream == "stdout") == "語".encode() + b"\xe8"

    with agent.lease_gpu(["sleep", "600"], max_time=timedelta(minutes=20)) as stopped:
        assert client.gpu_leases.list()[-1].id == stopped.id
    assert (stopped.info.state, stopped.refresh().max_time) == ("cancelled", 1200)


def test_usage_and_quotas(sdk, client, name):
    key = client.keys.create(name)
    assert client.quotas.set(key.id, sandboxes=1, memory="64g").quota.memory == 64 << 30
    with sdk.Client(client.url, key.secret) as bounded:
        with bounded.sandboxes.create() as box, pytest.raises(paddock.LimitError) as raised:
            bounded.sandboxes.create()
        assert raised.value.code == "quota_exceeded"

        report = client.usage(by=["key", "sandbox"], key=key.id, since=datetime.now() - timedelta(days=1))
        assert [(row.key_name, row.sandbox) for row in report.items] == [(name, box.id)]
        assert report.total.cost > 0 and report.prices == ["cpu=1/h"]

        client.quotas.set(key.id, spend=report.total.cost / 2, period="total")
        status = client.quotas.get(key.id)
        assert status.capped and status.quota.sandboxes == 0
        with pytest.raises(paddock.LimitError) as raised:
            bounded.sandboxes.create()
        assert raised.value.code == "spend_cap"
