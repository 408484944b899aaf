import { useState } from "react";

type Place = "localStorage" | "sessionStorage";

/** Reads what `save` has kept. A browser that refuses storage has nothing. */
export function saved(name: string, place: Place = "localStorage"): string | undefined {
  try {
    return window[place].getItem(`paddock.${name}`) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Keeps a text in the browser, or with none forgets it. */
export function save(name: string, value: string | undefined, place: Place = "localStorage"): void {
  try {
    if (value) window[place].setItem(`paddock.${name}`, value);
    else window[place].removeItem(`paddock.${name}`);
  } catch {
    // It then lasts as long as the page.
  }
}

/** Text that is being typed, which a reload of the tab does not lose. */
export function useDraft(name: string): [string, (text: string) => void] {
  const [text, setText] = useState(() => saved(`draft.${name}`, "sessionStorage") ?? "");
  return [
    text,
    (next) => {
      setText(next);
      save(`draft.${name}`, next, "sessionStorage");
    },
  ];
}
