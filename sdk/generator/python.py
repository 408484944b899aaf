"""Generates paddock.models, which has a frozen dataclass for each reply, and the TypedDicts of paddock.options."""

import dataclasses
import json
import keyword
import textwrap
from dataclasses import dataclass

from .descriptions import DESCRIPTIONS
from .schema import Api, Field, Type

PACKAGE = "sdk/python/src/paddock"


@dataclass(frozen=True)
class Model:
    """How a reply's dataclass departs from the default mapping. Fields go by their JSON names."""

    name: str = ""
    """The name of the class, if that is not the schema's."""
    base: str = ""
    """A schema whose class this class extends."""
    mixin: bool = False
    """The class inherits methods from the class of the same name, plus "Mixin", in models/_mixins.py."""
    custom_repr: bool = False
    """The mixin defines __repr__."""
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)
    types: dict[str, str] = dataclasses.field(default_factory=dict)
    docs: dict[str, str] = dataclasses.field(default_factory=dict)
    never_none: tuple[str, ...] = ()
    """Optional fields that read as "" or 0, instead of None, when the server omits them."""
    hidden: tuple[str, ...] = ()
    """Fields that are left out of the repr, because they are secret or long."""
    has_defaults: bool = False
    """The optional fields have defaults, so that the class is easy to construct. This is implied for requests."""


@dataclass(frozen=True)
class Options:
    """A TypedDict of the fields of a request. Fields go by their JSON names."""

    schema: str
    description: str = ""
    base: str = ""
    """Another entry of OPTIONS, whose fields this TypedDict inherits."""
    omit: tuple[str, ...] = ()
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)
    types: dict[str, str] = dataclasses.field(default_factory=dict)
    docs: dict[str, str] = dataclasses.field(default_factory=dict)
    accepts_none: bool = True
    """None stands for the default. The SDK drops it only at the top level of a request or a task."""


_RAW_PATH = Model(
    mixin=True,
    renamed={"path_base64": "raw_path"},
    hidden=("path_base64",),
    docs={
        "path": "Bytes that are not UTF-8 are escaped as `os.listdir` escapes them, so the path works in other calls.",
        "path_base64": "The exact bytes of the path. It is None if the path is valid UTF-8.",
    },
)

MODELS = {
    "AuditEvent": Model(renamed={"v": "version"}),
    "Batch": Model(name="BatchInfo"),
    "CellError": Model(mixin=True, hidden=("traceback",)),
    "CellInfo": Model(mixin=True, custom_repr=True, types={"error": "CellError | None"}),
    "Change": _RAW_PATH,
    "CommandInfo": Model(
        mixin=True,
        custom_repr=True,
        renamed={"stdout": "raw_stdout", "stderr": "raw_stderr"},
        types={"argv": "list[str] | None", "stdout": "bytes", "stderr": "bytes"},
        docs={"stdout": "The exact bytes that `stdout` decodes.", "stderr": "The exact bytes that `stderr` decodes."},
    ),
    "Entry": dataclasses.replace(
        _RAW_PATH, types={"mode": "int"}, docs=_RAW_PATH.docs | {"mode": "The permission bits, such as 0o644."}
    ),
    "FileChange": _RAW_PATH,
    "GPULease": Model(name="GPULeaseInfo", mixin=True),
    "Key": Model(hidden=("secret",)),
    "LeaseOutput": Model(renamed={"data_base64": "data"}),
    "Network": Model(name="NetworkInfo", never_none=("max_connections", "max_names", "max_bandwidth")),
    "Port": Model(hidden=("token",)),
    "Problem": Model(mixin=True),
    "Quota": Model(never_none=("sandboxes", "cpus", "memory", "spend", "period")),
    "Result": Model(mixin=True, custom_repr=True, types={"png": "Image | None"}),
    "Sample": Model(base="Usage"),
    "SignInLink": Model(hidden=("url",)),
    "Table": Model(mixin=True),
    "TaskResult": Model(mixin=True, never_none=("stdout", "stderr", "reply", "check_output")),
    "Team": Model(types={"ceiling": "list[str] | None"}),
    "ToolContent": Model(has_defaults=True, hidden=("data",)),
    "ToolResult": Model(mixin=True, has_defaults=True),
    "Turn": Model(name="TurnInfo", mixin=True),
    "TurnEvent": Model(never_none=("text",), types={"plan": "list[PlanStep] | None"}),
    "Webhook": Model(hidden=("secret",)),
}

# Only a browser can have a session.
SKIPPED = {"Session"}

# The classes of paddock.models that have no schema.
HAND_WRITTEN = {"Image": "_image", "CellOutput": "_outputs", "Output": "_outputs"}

# The hand-written types that paddock.options exports too.
ARGUMENT_TYPES = ["AuditFilter", "Duration", "LocalPath", "Order", "RemotePath", "Size", "StepRef", "ToolFormat"]

# Every other call lists its parameters by hand.
OPTIONS = {
    "AgentOptions": Options(
        "AgentSettings",
        "Selects a coding agent. In a create, any of these options adds the harness to the template, and grants the "
        "sandbox the model's secret and hosts.",
    ),
    "SandboxOptions": Options(
        "CreateRequest",
        "Describes a new sandbox, except for its name and lifetime, which the sandboxes of a batch do not have.",
        base="AgentOptions",
        omit=("template", "name", "ttl", "idle", "on_expire"),
        renamed={"from": "from_snapshot"},
        types={
            "from": "SnapshotInfo | str",
            "isolation": 'Literal["gvisor", "microvm"]',
            "volumes": "Sequence[Mount | str]",
        },
        docs={"volumes": 'The volumes to mount. Each is a Mount, or text such as "data:/data" or "data:/data:ro".'},
    ),
    "CreateOptions": Options(
        "CreateRequest",
        "Describes a new sandbox. It inherits most of its options from SandboxOptions and AgentOptions.",
        base="SandboxOptions",
        omit=("template",),
        types={"on_expire": 'Literal["pause", "delete"]'},
    ),
    "Task": Options(
        "Task",
        types=dict.fromkeys(("files", "check_files"), "Mapping[str, str] | Sequence[TaskFile]"),
        docs={"files": "Files to write before the task starts. A mapping goes from each path to its text."},
    ),
    "BuildOptions": Options(
        "BuildRequest",
        omit=("name", "wait"),
        types={
            "dockerfile": "str | os.PathLike[str]",
            "context": "LocalPath",
            "contexts": "Mapping[str, LocalPath]",
            "archive": "LocalPath",
        },
        docs={
            "dockerfile": "The Dockerfile's text, or a Path to it. The default is the Dockerfile in `context`.",
            "context": "The local directory that the build copies from. What .dockerignore names is left out.",
            "contexts": "More local directories, keyed by the names that COPY --from uses.",
            "archive": "An exported template, the output of `docker save`, or a directory that is an OCI layout.",
        },
    ),
}

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "any": "Any"}
_REPLY_SCALARS = _SCALARS | {"time": "datetime", "bytes": "bytes", "size": "int", "duration": "float"}
_REQUEST_SCALARS = _SCALARS | {"time": "str", "bytes": "str", "size": "Size", "duration": "Duration"}

_MODELS_HEADER = '''"""The server's replies, as frozen dataclasses. Import them from paddock.models."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from . import _mixins
from ._image import Image
'''

_OPTIONS_HEADER = '''"""The types of keyword options, and of the arguments that several calls share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._argument_types import {argument_types}
from .models import {models}

__all__ = {exports}
'''


def generate(api: Api) -> dict[str, str]:
    """Returns the unformatted source of each generated file, by its path."""
    bases = [model.base for model in MODELS.values() if model.base]
    schemas = [schema for schema in dict.fromkeys([*api.reachable(bases), *api.replies]) if schema not in SKIPPED]
    names = [_class_name(schema) for schema in schemas]

    return {
        f"{PACKAGE}/models/_generated.py": "\n".join([_MODELS_HEADER, *(_dataclass(api, each) for each in schemas)]),
        f"{PACKAGE}/models/__init__.py": _models_package(names),
        f"{PACKAGE}/options.py": _options_module(api, names),
    }


def _models_package(names: list[str]) -> str:
    lines = ['"""The server\'s replies. Sizes are in bytes, durations are in seconds, and times have a time zone."""']
    lines.append(f"from ._generated import {', '.join(names)}")
    lines += [f"from .{module} import {name}" for name, module in HAND_WRITTEN.items()]
    lines.append(f"__all__ = {sorted([*names, *HAND_WRITTEN])}")
    return "\n".join(lines)


def _class_name(schema: str) -> str:
    return MODELS.get(schema, Model()).name or schema


def _dataclass(api: Api, schema: str) -> str:
    model = MODELS.get(schema, Model())
    name = _class_name(schema)
    inherited = [field.name for field in api.fields.get(model.base, [])]
    customized = [*model.renamed, *model.types, *model.docs, *model.never_none, *model.hidden]
    fields = api.select(schema, omit=inherited, customized=customized)

    # Callers construct the models that requests hold, such as Mount("data", "/data"). Positional arguments need the
    # required fields to come first.
    in_requests = schema in api.requests
    if in_requests:
        fields.sort(key=lambda field: not field.required)

    settings = ["frozen=True"]
    if not in_requests:
        settings.append("kw_only=True")
    if model.custom_repr:
        settings.append("repr=False")

    bases = [_class_name(model.base)] if model.base else []
    if model.mixin:
        bases.append(f"_mixins.{name}Mixin")

    lines = [f"@dataclass({', '.join(settings)})", f"class {name}({', '.join(bases)}):"]
    lines += _docstring(DESCRIPTIONS.get(schema, f"The API's {schema} object."))
    for field in fields:
        lines.append("    " + _attribute(model, field, has_default=in_requests or model.has_defaults))
        lines += _docstring(model.docs.get(field.name, field.description_with_unit()))
    return "\n".join(lines)


def _attribute(model: Model, field: Field, *, has_default: bool) -> str:
    name = model.renamed.get(field.name, field.name)
    if keyword.iskeyword(name):
        name += "_"
    annotation = model.types.get(field.name) or _reply_annotation(model, field)

    settings: dict[str, str] = {}
    if has_default and not field.required:
        settings |= _default_for(annotation)
    if field.name in model.hidden:
        settings["repr"] = "False"

    # paddock._wire reads the metadata.
    metadata = {}
    if field.name in model.renamed:
        metadata["wire"] = field.name
    if annotation == "int" and field.type.kind == "string":
        metadata["encoding"] = "octal"
    if metadata:
        settings["metadata"] = json.dumps(metadata)

    if not settings:
        return f"{name}: {annotation}"
    if settings.keys() == {"default"}:
        return f"{name}: {annotation} = {settings['default']}"
    return f"{name}: {annotation} = field({', '.join(f'{key}={value}' for key, value in settings.items())})"


def _reply_annotation(model: Model, field: Field) -> str:
    annotation = _annotation(field.type, _REPLY_SCALARS, "list", "dict")

    # An absent flag is False, and an absent collection is empty.
    never_none = field.type.kind in ("boolean", "list", "map", "any") or field.name in model.never_none
    if never_none or (field.required and not field.type.nullable):
        return annotation
    return f"{annotation} | None"


def _default_for(annotation: str) -> dict[str, str]:
    if annotation.endswith("| None") or annotation == "Any":
        return {"default": "None"}
    if annotation.startswith(("list[", "dict[")):
        return {"default_factory": annotation.partition("[")[0]}
    return {"default": {"bool": "False", "int": "0", "float": "0.0", "str": '""'}[annotation]}


def _annotation(type: Type, scalars: dict[str, str], list_type: str, map_type: str) -> str:
    if type.item:
        item = _annotation(type.item, scalars, list_type, map_type)
        return f"{list_type}[{item}]" if type.kind == "list" else f"{map_type}[str, {item}]"
    if type.kind == "enum":
        return f"Literal{json.dumps(type.values)}"
    if type.kind == "model":
        return _class_name(type.model)
    return scalars[type.kind]


def _options_module(api: Api, model_names: list[str]) -> str:
    # A schema that occurs only inside these requests becomes a TypedDict under its own name.
    roots = [options.schema for options in OPTIONS.values()]
    nested = [schema for schema in api.reachable(roots) if schema not in roots and schema not in api.replies]
    entries = {schema: Options(schema, accepts_none=False) for schema in nested} | OPTIONS

    header = _OPTIONS_HEADER.format(
        argument_types=", ".join(ARGUMENT_TYPES),
        models=", ".join(model_names),
        exports=sorted([*ARGUMENT_TYPES, *entries]),
    )
    return "\n".join([header, *(_typed_dict(api, name, options) for name, options in entries.items())])


def _all_fields(api: Api, options: Options) -> list[Field]:
    return api.select(options.schema, omit=options.omit, customized=[*options.renamed, *options.types, *options.docs])


def _typed_dict(api: Api, name: str, options: Options) -> str:
    inherited = _all_fields(api, OPTIONS[options.base]) if options.base else []
    fields = [field for field in _all_fields(api, options) if field.name not in {each.name for each in inherited}]
    description = options.description or DESCRIPTIONS.get(options.schema, f"The API's {options.schema} object.")

    annotations = {}
    for field in fields:
        annotation = options.types.get(field.name) or _annotation(field.type, _REQUEST_SCALARS, "Sequence", "Mapping")
        if options.accepts_none and not field.required and field.type.kind != "boolean":
            annotation += " | None"
        annotations[options.renamed.get(field.name, field.name)] = annotation

    # A key such as "from" cannot be written in a class.
    if not options.base and any(keyword.iskeyword(key) for key in annotations):
        items = ", ".join(f'"{key}": {annotation}' for key, annotation in annotations.items())
        return "\n".join([f'{name} = TypedDict("{name}", {{{items}}}, total=False)', *_docstring(description, "")])

    lines = [f"class {name}({options.base or 'TypedDict'}, total=False):", *_docstring(description)]
    for field, (key, annotation) in zip(fields, annotations.items(), strict=True):
        lines.append(f"    {key}: {annotation}")
        lines += _docstring(options.docs.get(field.name, field.description))
    return "\n".join(lines)


def _docstring(text: str, indent: str = "    ") -> list[str]:
    if not text:
        return []
    escaped = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    lines = textwrap.wrap(f'"""{escaped}', 117 - len(indent), break_long_words=False, break_on_hyphens=False)
    if len(lines) == 1:
        return [f'{indent}{lines[0]}"""']
    return [indent + line for line in [*lines, '"""']]
