// Generated from the OpenAPI document by `make generate`. DO NOT EDIT.

/** Maps whose keys belong to the user. Only their values are converted. */
export const mapFields = new Set([
  "args",
  "content",
  "contexts",
  "counts",
  "env",
  "labels",
  "presets",
  "registries",
  "warm",
]);

/** Arbitrary JSON, which is not converted at all. */
export const opaqueFields = new Set(["details", "extra", "input", "input_schema", "json", "rows"]);

/** Base64 text, which is decoded to bytes. */
export const binaryFields = new Set(["data_base64", "jpeg", "path_base64", "pdf", "png"]);

/** RFC 3339 text, which is parsed as a Date. */
export const timeFields = new Set([
  "at",
  "created_at",
  "ended_at",
  "expires_at",
  "from",
  "last_at",
  "modified_at",
  "revoked_at",
  "start",
  "started_at",
  "stored_at",
  "time",
  "updated_at",
]);

/** The SDK's names for the fields that it decodes. */
export const renamedFields = new Map([
  ["data_base64", "bytes"],
  ["path_base64", "rawPath"],
]);
