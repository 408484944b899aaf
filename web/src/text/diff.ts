export interface DiffLine {
  kind: "added" | "removed" | "same" | "note";
  text: string;
  before?: number;
  after?: number;
}

/** Numbers the lines of one file's unified diff, and leaves out its header. */
export function linesOf(diff: string): DiffLine[] {
  const start = diff.search(/^@@ /m);
  let [before, after] = [0, 0];
  return (start < 0 ? [] : diff.slice(start).replace(/\n$/, "").split("\n")).map((text): DiffLine => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk ?? text.startsWith("\\")) return { kind: "note", text };
    if (text.startsWith("+")) return { kind: "added", text, after: after++ };
    if (text.startsWith("-")) return { kind: "removed", text, before: before++ };
    return { kind: "same", text, before: before++, after: after++ };
  });
}
