"""Generates the TypeScript SDK's interfaces for replies and options, and the tables that convert them to and from JSON.

Fields go by their JSON names throughout this module.
"""

import dataclasses
import json
import re
import textwrap
from dataclasses import dataclass

from .descriptions import DESCRIPTIONS
from .schema import Api, Field, Type

SOURCE = "sdk/typescript/src"


@dataclass(frozen=True)
class Interface:
    """How an interface departs from the default mapping of its schema."""

    schema: str
    description: str = ""
    extends: tuple[str, ...] = ()
    """The fields of a generated base are not repeated, unless `types` narrows them."""
    only: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()
    """Fields that are a method's own parameters, or that the SDK handles for the caller."""
    types: dict[str, str] = dataclasses.field(default_factory=dict)
    docs: dict[str, str] = dataclasses.field(default_factory=dict)


def _known(*values: str) -> str:
    """Returns the type of a string that a newer server may give more values."""
    return f"OneOf<{_union(*values)}>"


def _union(*values: str) -> str:
    return " | ".join(json.dumps(value) for value in values)


_CALL = ("CallOptions",)
_FAILURES = ("out_of_memory", "crashed", "start_failed", "start_timeout", "shut_down", "key_revoked")
_PERIOD = _union("day", "month", "total")
_SERIES = ("line", "scatter", "bar", "pie", "box")

# A reply that is not listed here gets an interface under the name of its schema.
REPLIES = {
    "AgentSettings": Interface(
        "AgentSettings",
        types={"mcp_servers": "readonly McpServer[]"},
        docs={"harness": "A name from `client.harnesses()`, or `acp:COMMAND` for any program that speaks ACP."},
    ),
    "AuditEvent": Interface("AuditEvent", docs={"details": "As stored in the log, so the keys are in snake_case."}),
    "Axis": Interface("Axis", types={"scale": _known("linear", "log", "datetime", "category")}),
    "BatchInfo": Interface("Batch", types={"counts": "Partial<Record<TaskStatus, number>>"}),
    "CellInfo": Interface("CellInfo", omit=("stdout", "stderr", "results"), types={"error": "CellError | null"}),
    "Chart": Interface("Chart", types={"type": _union(*_SERIES, "mixed", "unknown")}),
    "CommandInfo": Interface("CommandInfo", omit=("stdout", "stderr", "truncated")),
    "ContextWindow": Interface("Window"),
    "Failure": Interface("Failure", types={"reason": _known(*_FAILURES)}),
    "GpuLeaseInfo": Interface("GPULease"),
    "Grant": Interface("Grant", types={"scope": "string[]"}),
    "Key": Interface("Key", types={"scopes": "Scope[]"}),
    "McpServer": Interface("MCPServer"),
    "NetworkInfo": Interface("Network", extends=("Budget",), types={"max_bandwidth": "number"}),
    "PlanStep": Interface("PlanStep", types={"status": _known("pending", "in_progress", "completed")}),
    "Point": Interface("Point", types=dict.fromkeys("xy", "number | string | null")),
    "ProcessInfo": Interface("Process"),
    "Quota": Interface("Quota", types={"period": _PERIOD}),
    "Recovery": Interface("Recovery", types={"reason": _known(*_FAILURES, "fallback")}),
    "ResultForms": Interface("Result"),
    "Sample": Interface("Sample", extends=("Usage",)),
    "SandboxInfo": Interface(
        "SandboxInfo", types={"wall": _known("gvisor", "firecracker", "firecracker_unjailed", "qemu", "qemu_emulated")}
    ),
    "Secret": Interface("Secret", types={"scope": "string[]"}),
    "Series": Interface("Series", types={"type": _union(*_SERIES)}),
    "StorageReport": Interface("StorageReport", extends=("Stored",)),
    "Tool": Interface("Tool", types={"input_schema": "InputSchema"}),
    "ToolUse": Interface(
        "ToolUse",
        types={
            "kind": _known("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "other"),
            "status": _known("pending", "in_progress", "completed", "failed"),
        },
    ),
    "TurnInfo": Interface(
        "Turn", types={"stop_reason": _known("end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled")}
    ),
    "Webhook": Interface(
        "Webhook",
        types={"events": "string[]"},
        docs={"secret": "The secret to pass to `verifyWebhook`. It is returned only when the webhook is created."},
    ),
}

# These replies are written by hand, because the SDK gives them a shape that a schema cannot express.
HAND_WRITTEN = {"LeaseOutput", "ToolContent", "TurnEvent"}

# A schema that occurs only inside these requests gets an interface under its own name.
REQUESTS = {
    "AnswerOptions": Interface("PermissionAnswer", extends=_CALL, omit=("deny",)),
    "BatchOptions": Interface(
        "BatchRequest", extends=_CALL, omit=("tasks",), types={"sandbox": 'Omit<CreateOptions, "signal">'}
    ),
    "Budget": Interface(
        "NetworkChange",
        "Limits a sandbox's use of the gateway.",
        only=("max_connections", "max_names", "max_bandwidth"),
    ),
    "BuildOptions": Interface(
        "BuildRequest",
        extends=(*_CALL, "TemplateSettings"),
        omit=("wait",),
        types={"context": "BuildSource", "contexts": "Record<string, BuildSource>", "archive": "BuildSource"},
        docs={
            "dockerfile": "The Dockerfile's text. The default is the `Dockerfile` of a context that is a directory or "
            "files in memory.",
            "context": "The files that the build copies from. In a directory, what `.dockerignore` names is left out.",
            "contexts": "More contexts, keyed by the names that `COPY --from` uses.",
            "archive": "An OCI layout, or the output of `docker save` or `templates.export`.",
        },
    ),
    "CellOptions": Interface("CodeRequest", extends=_CALL, omit=("code", "wait")),
    "ContextOptions": Interface("ContextRequest", extends=_CALL),
    "CreateOptions": Interface(
        "CreateRequest",
        extends=(*_CALL, "Budget", "AgentSettings"),
        types={"template": _known("base", "code", "browser"), "on_expire": _union("pause", "delete")},
    ),
    "ForkOptions": Interface(
        "ForkRequest",
        extends=_CALL,
        omit=("count",),
        types={"snapshot": "string | { id: string }", "turn": "TurnRef"},
        docs={
            "snapshot": "Forks from this snapshot instead of the present state. Give the snapshot, its ID or its name."
        },
    ),
    "GpuOptions": Interface("GPURequest", extends=_CALL, omit=("argv", "script")),
    "KeyOptions": Interface(
        "KeyRequest", extends=("TeamOption",), omit=("team",), types={"scopes": "readonly Scope[]"}
    ),
    "NetworkChange": Interface("NetworkChange", extends=(*_CALL, "Budget")),
    "PortOptions": Interface("PortRequest", extends=_CALL, omit=("port",)),
    "PromptOptions": Interface(
        "PromptRequest",
        extends=(*_CALL, "AgentSettings"),
        omit=("prompt",),
        types={"permissions": _union("allow", "ask", "deny")},
        docs={
            "permissions": "How to answer the coding agent's requests to use a tool. The default is `allow`. With "
            "`ask`, each request waits for `approve` or `deny`."
        },
    ),
    "QuotaOptions": Interface("Quota", extends=_CALL, types={"period": _PERIOD}),
    "ResumeOptions": Interface("ResumeRequest", extends=_CALL),
    "RewindOptions": Interface("RewindRequest", extends=_CALL, omit=("snapshot", "ago", "before", "turn", "session")),
    "UndoOptions": Interface("UndoRequest", extends=_CALL, omit=("command",)),
    "SecretOptions": Interface("SecretRequest", extends=_CALL, omit=("name", "value")),
    "SnapshotOptions": Interface("SnapshotRequest", extends=_CALL),
    "TeamChange": Interface(
        "TeamChange",
        extends=_CALL,
        omit=("no_ceiling",),
        types={"ceiling": "readonly string[] | null"},
        docs={"ceiling": "Replaces the ceiling. An empty list allows nothing, and null lifts it. Needs an operator."},
    ),
    "TemplateSettings": Interface(
        "BuildRequest",
        "Settings that override what a template inherits from its source.",
        only=(
            *("description", "user", "cwd", "env", "start", "ready", "use_cmd", "warm"),
            *("cpus", "memory", "disk", "processes"),
        ),
    ),
    "TerminalSize": Interface("TerminalSize"),
    "UpdateOptions": Interface("UpdateRequest", extends=_CALL),
    "VerifyOptions": Interface("VerifyRequest", extends=("TeamOption",), types={"checkpoint": "string | undefined"}),
    "VolumeOptions": Interface("VolumeRequest", extends=_CALL, omit=("name",)),
}

# Enums that are exported under a name, by their schema and field.
NAMED_ENUMS = {
    ("SandboxInfo", "state"): "SandboxState",
    ("TaskResult", "status"): "TaskStatus",
    ("Turn", "state"): "TurnState",
}

# Fields that have the same type in every interface.
COMMON_TYPES = {
    "default_isolation": "Isolation",
    "env": "Record<string, string | undefined>",
    "isolation": "Isolation",
    "language": "Language",
    "require_isolation": "Isolation",
}

# The SDK decodes these fields, so their names should not mention base64.
RENAMED = {"data_base64": "bytes", "path_base64": "rawPath"}
COMMON_DOCS = {"path_base64": "The exact bytes of the path. It is absent if the path is valid UTF-8."}

_IMPORTS = """import type { TurnRef } from "./agents/types.js";
import type { TeamOption } from "./audit.js";
import type { BuildSource } from "./builds.js";
import type { Bytes } from "./bytes.js";
import type { Language } from "./code/types.js";
import type { Scope } from "./keys.js";
import type { CallOptions, Duration, OneOf, Size } from "./options.js";
import type { Isolation } from "./sandboxes/types.js";
import type { InputSchema, ToolContent } from "./tools/types.js";"""

_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "any": "unknown"}
_REPLY_SCALARS = _SCALARS | {"time": "Date", "bytes": "Bytes", "size": "number", "duration": "number"}
_REQUEST_SCALARS = _SCALARS | {"time": "string", "bytes": "string", "size": "Size", "duration": "Duration"}


def generate(api: Api) -> dict[str, str]:
    """Returns the unformatted source of each generated file, by its path."""
    return {f"{SOURCE}/models.ts": _models_module(api), f"{SOURCE}/http/fields.ts": _fields_module(api)}


def _models_module(api: Api) -> str:
    replies = {_name_of(schema): Interface(schema) for schema in api.replies if schema not in HAND_WRITTEN} | REPLIES
    roots = [interface.schema for interface in REQUESTS.values()]
    nested = [schema for schema in api.reachable(roots) if schema not in roots and schema not in api.replies]
    requests = {schema: Interface(schema) for schema in nested} | REQUESTS
    interfaces = replies | requests

    declarations = [_IMPORTS]
    for (schema, field_name), name in NAMED_ENUMS.items():
        (field,) = api.select(schema, only=[field_name])
        declarations.append(f"{_comment(field.description)}export type {name} = {_union(*field.type.values)};")
    for name in sorted(interfaces):
        declarations.append(_interface(api, name, interfaces, is_request=name in requests))
    return "\n\n".join(declarations)


def _name_of(schema: str) -> str:
    return next((name for name, interface in REPLIES.items() if interface.schema == schema), schema)


def _all_fields(api: Api, interface: Interface) -> list[Field]:
    customized = [*interface.types, *interface.docs]
    return api.select(interface.schema, only=interface.only, omit=interface.omit, customized=customized)


def _interface(api: Api, name: str, interfaces: dict[str, Interface], *, is_request: bool) -> str:
    interface = interfaces[name]
    bases = [interfaces[base] for base in interface.extends if base in interfaces]
    inherited = {field.name for base in bases for field in _all_fields(api, base)} - interface.types.keys()

    members = []
    for field in _all_fields(api, interface):
        if field.name in inherited:
            continue
        description = field.description if is_request else field.description_with_unit()
        comment = _comment((COMMON_DOCS | interface.docs).get(field.name, description))
        key = _camel_case(field.name) + ("" if field.required else "?")
        members.append(f"{comment}{key}: {_field_type(interface, field, is_request=is_request)};")

    comment = _comment(interface.description or DESCRIPTIONS.get(interface.schema, ""))
    extends = f" extends {', '.join(interface.extends)}" if interface.extends else ""
    return "\n".join([f"{comment}export interface {name}{extends} {{", *members, "}"])


def _field_type(interface: Interface, field: Field, *, is_request: bool) -> str:
    if custom := (COMMON_TYPES | interface.types).get(field.name):
        return custom
    if named := NAMED_ENUMS.get((interface.schema, field.name)):
        return named

    # The server omits an optional field instead of sending null.
    text = _type(field.type, is_request=is_request)
    return f"{text} | null" if field.type.nullable and field.required and not is_request else text


def _type(type: Type, *, is_request: bool) -> str:
    if type.item:
        item = _type(type.item, is_request=is_request)
        # Every Go slice is nullable in the document, but the server never sends a null list inside a collection.
        if type.item.nullable and type.item.kind != "list":
            item += " | null"
        if type.kind == "map":
            return f"Record<string, {item}>"
        return f"readonly ({item})[]" if is_request else f"({item})[]"
    if type.kind == "enum":
        return _union(*type.values)
    if type.kind == "model":
        return _name_of(type.model)
    return (_REQUEST_SCALARS if is_request else _REPLY_SCALARS)[type.kind]


def _fields_module(api: Api) -> str:
    """Lists the fields that http/wire.ts must convert specially. That module tells fields apart by name alone."""
    every_field = [field for fields in api.fields.values() for field in fields]
    reply_fields = [field for schema in api.replies for field in api.fields[schema]]

    # A point's coordinates are numbers or strings, and a chart's axes have the same names.
    opaque = {field.name for field in every_field if field.type.innermost().kind == "any"} - {"x", "y"}
    maps = {field.name for field in every_field if field.type.kind == "map"} - opaque
    # A tool's image stays in base64, which is how the model vendors take it.
    binary = {field.name for field in reply_fields if field.type.kind == "bytes"} - {"data"}
    times = {field.name for field in reply_fields if field.type.kind == "time"}

    tables = [
        ("mapFields", "Maps whose keys belong to the user. Only their values are converted.", maps),
        ("opaqueFields", "Arbitrary JSON, which is not converted at all.", opaque),
        ("binaryFields", "Base64 text, which is decoded to bytes.", binary),
        ("timeFields", "RFC 3339 text, which is parsed as a Date.", times),
    ]
    declarations = [
        f"{_comment(description)}export const {name} = new Set({json.dumps(sorted(fields))});"
        for name, description, fields in tables
    ]
    comment = _comment("The SDK's names for the fields that it decodes.")
    declarations.append(f"{comment}export const renamedFields = new Map({json.dumps(list(RENAMED.items()))});")
    return "\n\n".join(declarations)


def _camel_case(name: str) -> str:
    return RENAMED.get(name) or re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _comment(text: str) -> str:
    if not text:
        return ""
    lines = textwrap.wrap(text.replace("*/", "*\\/"), 111, break_long_words=False, break_on_hyphens=False)
    if len(lines) == 1:
        return f"/** {lines[0]} */\n"
    return "/**\n" + "".join(f" * {line}\n" for line in lines) + " */\n"
