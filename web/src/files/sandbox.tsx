import type { Sandbox } from "@paddock-run/sdk";
import type { ReactNode } from "react";
import { api } from "../data/session";
import { Awake, ifAwake, Resume } from "../sandboxes/awake";
import { Notice } from "../ui/notice";
import { Browser } from "./browser";

export function SandboxFiles({ box }: { box: Sandbox }): ReactNode {
  const { state, head, epoch } = box.info;
  if (head && (state === "paused" || state === "failed")) {
    return (
      <>
        <Notice action={<Resume box={box} little />}>
          It is not running, so these are the files of its last snapshot. Resume it to change them.
        </Notice>
        <Browser id={head} files={api().snapshots.files(head)} home="~" />
      </>
    );
  }
  return (
    <Awake box={box} to="see its files">
      <Browser
        id={`${box.id} ${epoch}`}
        files={box.files}
        home="~"
        writable={box.files}

        guard={(call) => ifAwake(box, call)}
      />
    </Awake>
  );
}
