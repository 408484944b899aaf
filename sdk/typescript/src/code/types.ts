import type { CellInfo, ResultForms } from "../models.js";
import type { OneOf } from "../options.js";

/** Any other name is that of an installed Jupyter kernel. */
export type Language = OneOf<"python" | "javascript" | "typescript" | "sql" | "bash">;

/** A cell as the server sends it. */
export interface CellReply extends CellInfo {
  stdout: string;
  stderr: string;
  results: ResultForms[];
}
