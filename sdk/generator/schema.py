"""Reads the parts of the OpenAPI document that the models are generated from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal[
    "string", "integer", "number", "boolean", "time", "bytes", "size", "duration", "enum", "list", "map", "model", "any"
]

# The SDKs unwrap these replies, as they do pages. Error is a second name for Problem.
_WITHOUT_MODEL = {"ChangesPage", "Error", "Upload"}
_UNITS = {"size": "In bytes.", "duration": "In seconds."}


@dataclass(frozen=True)
class Type:
    """The type of a JSON value, in neither language's terms."""

    kind: Kind
    nullable: bool = False
    model: str = ""
    """The schema's name, for a model."""
    values: tuple[str, ...] = ()
    """The allowed values, for an enum."""
    item: "Type | None" = None
    """The type of the elements, for a list or a map."""

    def innermost(self) -> "Type":
        return self.item.innermost() if self.item else self


@dataclass(frozen=True)
class Field:
    """A property of a schema, under its JSON name."""

    name: str
    type: Type
    required: bool
    description: str

    def description_with_unit(self) -> str:
        """Describes the field of a reply, where a size or a duration is a bare number."""
        return f"{self.description} {_UNITS.get(self.type.kind, '')}".strip()


class Api:
    """The schemas of an OpenAPI document."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.fields = {name: _read_fields(schema) for name, schema in document["components"]["schemas"].items()}
        """The fields of each schema, in the order of the Go struct."""

        operations = [operation for path in document["paths"].values() for operation in path.values()]
        self.requests = self.reachable(_references([operation.get("requestBody") for operation in operations]))
        """The schemas that occur in requests, dependencies first."""

        responses = [document["components"]["responses"], *(operation["responses"] for operation in operations)]
        replies = self.reachable(_references(responses))
        self.replies = [name for name in replies if name not in _WITHOUT_MODEL and not name.startswith("Page")]
        """The schemas that occur in replies and need a model, dependencies first."""

    def reachable(self, roots: Iterable[str]) -> list[str]:
        """Returns the roots and every schema that they refer to. A schema comes after the schemas that it uses."""
        ordered: list[str] = []
        visited: set[str] = set()

        def visit(name: str) -> None:
            if name in visited:
                return
            visited.add(name)
            for field in self.fields[name]:
                if dependency := field.type.innermost().model:
                    visit(dependency)
            ordered.append(name)

        for root in sorted(roots):
            visit(root)
        return ordered

    def select(
        self, schema: str, *, only: Iterable[str] = (), omit: Iterable[str] = (), customized: Iterable[str] = ()
    ) -> list[Field]:
        """Returns a schema's fields: those in `only`, or by default all, but for those in `omit`.

        Every name, `customized` included, must be a field, so that a table cannot outlive a field that it mentions.
        """
        fields = self.fields[schema]
        if unknown := {*only, *omit, *customized} - {field.name for field in fields}:
            raise SystemExit(f"{schema} has no field {', '.join(sorted(unknown))}; update the tables in sdk/generator")
        return [field for field in fields if field.name not in omit and (not only or field.name in only)]


def _references(node: object) -> list[str]:
    return re.findall(r"#/components/schemas/(\w+)", str(node))


def _read_fields(schema: dict[str, Any]) -> list[Field]:
    properties = schema.get("properties", {})
    return [
        Field(
            name=name,
            type=_read_type(properties[name]),
            required=name in schema.get("required", []),
            description=_read_description(properties[name]),
        )
        for name in sorted(properties, key=schema["x-field-order"].index)
    ]


def _read_type(schema: dict[str, Any]) -> Type:
    if "$ref" in schema:
        # The server's errors have two identical schemas.
        name = schema["$ref"].rpartition("/")[2]
        return Type("model", model="Problem" if name == "Error" else name)
    if "oneOf" in schema:
        # Only sizes (whole bytes) and durations (seconds) may be either a number or text.
        return Type("size" if schema["oneOf"][0]["type"] == "integer" else "duration")

    kind = schema.get("type", "any")
    nullable = isinstance(kind, list)
    if nullable:
        kind = kind[0]

    if kind == "array":
        return Type("list", nullable, item=_read_type(schema["items"]))
    if kind == "object":
        return Type("map", nullable, item=_read_type(schema["additionalProperties"]))
    if "enum" in schema:
        return Type("enum", nullable, values=tuple(schema["enum"]))
    if schema.get("format") == "date-time":
        return Type("time", nullable)
    if schema.get("contentEncoding") == "base64":
        return Type("bytes", nullable)
    return Type(kind, nullable)


def _read_description(schema: dict[str, Any]) -> str:
    text: str = schema.get("description", "")
    if text and not text.endswith("."):
        text += "."
    if examples := schema.get("examples"):
        text += f" For example, `{examples[0]}`."
    return text.strip()
