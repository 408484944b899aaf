import type { CellInfo, ResultForms } from "../models.js";
import type { OneOf } from "../options.js";

/** A built-in language, or the name of an installed Jupyter kernel. */
export type Language = OneOf<"python" | "javascript" | "typescript" | "sql" | "bash">;

/** A cell as the server sends it, with its outputs. */
export interface CellReply extends CellInfo {
  stdout: string;
  stderr: string;
  results: ResultForms[];
}
