import os
from datetime import datetime, timedelta

import pytest
from support import cli

import paddock


def test_volumes(client, name, tmp_path):
    made = client.volumes.create(name, size="64m")
    files = client.volumes.files(name)
    files.write("a", "1")
    files.mkdir("d")
    files.move("a", "d/a")
    files.chmod("d/a", 0o600)
    files.write_many({"b": "2", "c": "3"}, folder="d")
    files.remove("d/c")
    copy = client.volumes.create(name + "-2", from_volume=name)
    assert [(entry.name, entry.mode) for entry in client.volumes.files(copy.id).list("d")] == [
        ("a", 0o600),
        ("b", 0o644),
    ]
    assert (files.download("d", tmp_path) / "a").read_bytes() == files.read("d/a") == b"1"
    client.volumes.resize(name, "128m")
    assert client.volumes.get(name).size == 128 << 20
    client.volumes.delete(name)
    assert {made.id, copy.id} & {volume.id for volume in client.volumes.list()} == {copy.id}


@pytest.mark.skipif(os.geteuid() != 0, reason="under gVisor, only a server that runs as root mounts volumes")
def test_mounts(sdk, client, name):
    client.volumes.create(name)
    client.volumes.files(name).write("a", "1")
    with sdk.Sandbox.create(volumes=[f"{name}:/data:ro"]) as box:
        assert [(mount.path, mount.read_only) for mount in box.info.volumes] == [("/data", True)]
        assert box.files.read("/data/a") == b"1"


def test_templates(sdk, client, name, tmp_path):
    (context := tmp_path / "context").mkdir()
    for file, text in {
        "Dockerfile": "FROM scratch\r\nCOPY . /app\r\n",
        ".dockerignore": ".env",
        ".env": "",
        "a": name,
    }.items():
        (context / file).write_text(text, encoding="utf-8-sig")
    log = []
    template = client.templates.build(f"{name}:one", context=context, description="Mine", on_log=log.append)
    assert (template.name, template.description, template.state) == (name, "Mine", "ready") and "COPY" in "".join(log)
    assert "two" in client.templates.tag(f"{name}:one", "two").tags

    archive = client.templates.export(f"{name}:two", tmp_path / "image.tar")
    client.templates.delete(name)
    assert name not in [each.name for each in client.templates.list()]
    client.templates.build(name, archive=archive)
    with sdk.Sandbox.create(name) as box:
        assert [entry.name for entry in box.files.list("/app")] == [".dockerignore", "Dockerfile", "a"]
    client.templates.delete(name)
    assert client.templates.prepare("base").state == "ready"


def test_builds_that_fail(client, name):
    with pytest.raises(paddock.BuildFailedError, match="went wrong") as raised:
        client.templates.build(
            name, dockerfile="FROM base\nARG WHAT\nRUN echo went $WHAT; exit 3", args={"WHAT": "wrong"}
        )
    assert client.builds.get(raised.value.build.id).state == "failed"

    build = client.builds.start(name, dockerfile="FROM base\nRUN sleep 600")
    assert client.builds.cancel(build.id).state == "failed"
    assert client.builds.list()[-1].id == build.id


def test_teams_and_keys(sdk, client, box, name):
    team = client.teams.create(name)
    assert client.teams.update(name, ceiling=[], retention="2d").ceiling == []
    assert client.teams.update(name, no_ceiling=True).ceiling is None
    key = client.keys.create("reader", team=name, scopes="read", ttl="1h")
    assert key.secret not in repr(key) and [each.secret for each in client.keys.list(team=name)] == [None]
    with sdk.Client(client.url, key.secret) as other:
        assert other.me().team.id == team.id
        with pytest.raises(paddock.SandboxNotFoundError):
            other.sandboxes.connect(box.id)
        with pytest.raises(paddock.ForbiddenError, match="manage"):
            other.sandboxes.create()
        client.keys.revoke(key.id)
        with pytest.raises(paddock.AuthenticationError):
            other.me()
    client.teams.delete(name)
    assert team.id not in [each.id for each in client.teams.list()]


def test_the_audit_log(client, name, tmp_path):
    trace, began = "4bf92f3577b34da6a3ce929d0e0e4736", datetime.now() - timedelta(minutes=1)
    with paddock.traceparent(f"00-{trace}-00f067aa0ba902b7-01"):
        client.volumes.create(name)
    (event,) = client.audit.list(types="volume.*", since=began, last=1)
    assert (event.type, event.trace_id) == ("volume.create", trace)
    assert client.audit.checkpoint().events >= event.sequence
    cli("audit", "verify", client.audit.export(tmp_path / "log.jsonl"))


def test_the_audit_log_is_searched_counted_and_verified(client, name):
    first = client.audit.verify()
    for letter in "abc":
        client.volumes.create(f"{name}-{letter}")
    only = {"types": "volume.create", "search": name}
    a, b, c = client.audit.list(**only)
    assert client.audit.list(**only, before=c.sequence, last=1) == [b]

    since = a.time.replace(microsecond=0) - timedelta(minutes=90)
    counts = client.audit.counts(**only, since=since, until=since + timedelta(days=1), parts=24)
    assert counts.step == 3600
    assert [(each.start, each.type, each.count) for each in counts.items] == [(since + timedelta(hours=1), a.type, 3)]

    later = client.audit.verify(checkpoint=first.checkpoint)
    assert (later.verified, later.error) == (True, None) and later.events >= c.sequence > first.events
    altered = client.audit.verify(checkpoint="x" + first.checkpoint)
    assert not altered.verified and "has been altered" in altered.error


def test_traffic_by_host(client, fresh):
    assert not fresh.run("getent ahostsv4 refused.test.").ok
    (host,) = client.audit.hosts(sandbox=fresh.id, since=fresh.info.created_at)
    assert (host.host, host.allowed, host.refused, host.refusal.would_allow) == ("refused.test", 0, 1, "refused.test")


def test_a_sign_in_link(client):
    link = client.sign_in_link()
    assert link.url.startswith(client.url + "/dashboard/#pdl_") and "pdl_" not in repr(link)


def test_webhooks(client):
    hook = client.webhooks.create("https://hooks.mock.test/", ["sandbox.fail"])
    assert hook.secret.startswith("whsec_") and [each.id for each in client.webhooks.list()] == [hook.id]
    client.webhooks.delete(hook.id)
    assert client.webhooks.list() == []


def test_the_server_and_its_storage(client):
    assert client.server.get().default_isolation in ("gvisor", "microvm")
    assert client.storage.get().schedule[0].for_ == 3600
    assert client.storage.check(quick=True).problems == []
    assert client.storage.collect().freed >= 0
