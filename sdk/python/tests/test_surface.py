"""Checks the SDK against the OpenAPI document that a running server publishes."""

import dataclasses
import re
import typing
from pathlib import Path

import httpx
import pytest

import paddock
from paddock import models
from paddock._wire import wire_name

PACKAGE = Path(paddock.__file__).parent
# The SDK drives a terminal through events, stdin and resize instead, which needs no WebSocket library.
NOT_NEEDED = {"attach-terminal"}
# Only a web page from the server's own origin can have a session.
FOR_BROWSERS = {"sign-in", "sign-out"}
RENAMED = {
    "Error": "Problem",
    "Network": "NetworkInfo",
    "Turn": "TurnInfo",
    "Batch": "BatchInfo",
    "GPULease": "GPULeaseInfo",
}
UNWRAPPED = {"Upload": {"id"}, "ChangesPage": {"items", "next_cursor", "from", "to"}}


@pytest.fixture(scope="module")
def spec():
    return httpx.get(paddock.Client().url + "/openapi.json", trust_env=False).json()


def operations(spec):
    return [(method.upper(), path, op) for path, item in spec["paths"].items() for method, op in item.items()]


def schemas_in(spec, node):
    """Yields the name of each schema that a part of the document refers to, directly or indirectly."""
    for name in re.findall(r"#/components/schemas/([^']+)", str(node)):
        yield name
        yield from schemas_in(spec, spec["components"]["schemas"][name])


@pytest.mark.parametrize("kind", [httpx.Client, httpx.AsyncClient])
def test_every_operation_has_been_called(spec, sent, kind):
    missed = {
        op["operationId"]
        for method, path, op in operations(spec)
        if not any(re.fullmatch(f"{method} {re.sub('{.*?}', '[^/]+', path)}", request) for request in sent[kind])
    }
    assert missed == NOT_NEEDED | FOR_BROWSERS, (
        "add each operation to the SDK, with a test; this test passes only when the whole suite runs"
    )


def test_every_field_of_a_reply_is_in_a_model(spec):
    names = set(
        schemas_in(spec, [op["responses"] for *_, op in operations(spec) if op["operationId"] not in FOR_BROWSERS])
    )
    assert len(names) > 50
    for name in names:
        properties = spec["components"]["schemas"][name]["properties"]
        if name.startswith("Page") or name in UNWRAPPED:
            assert properties.keys() == UNWRAPPED.get(name, {"items", "next_cursor"})
            continue
        model = getattr(models, RENAMED.get(name, name))
        fields = {wire_name(field): typing.get_type_hints(model)[field.name] for field in dataclasses.fields(model)}
        assert fields.keys() == properties.keys(), name
        for field, hint in fields.items():
            if typing.get_origin(hint) is typing.Literal and "enum" in properties[field]:
                assert set(typing.get_args(hint)) == set(properties[field]["enum"]), f"{name}.{field}"


def test_every_field_of_a_request_is_named(spec):
    files = [
        *(PACKAGE / "_async").glob("*.py"),
        *(PACKAGE / name for name in ("options.py", "_argument_types.py", "_fields.py")),
    ]
    words = set(re.findall(r'\w+(?=[":=])', "".join(file.read_text() for file in files)))
    wanted = {each["name"] for *_, op in operations(spec) for each in op.get("parameters", []) if each["in"] == "query"}
    for name in schemas_in(spec, [op.get("requestBody") for *_, op in operations(spec)]):
        if not hasattr(models, name):
            wanted |= spec["components"]["schemas"][name].get("properties", {}).keys()
    assert len(wanted) > 50 and wanted - words == set()


def test_the_version_matches_pyproject():
    assert f'\nversion = "{paddock.__version__}"\n' in (PACKAGE.parents[1] / "pyproject.toml").read_text()
