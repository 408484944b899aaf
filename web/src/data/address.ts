import { useEffect, useEffectEvent, useRef, useState } from "react";
import { useSearch } from "wouter";
import { navigate } from "wouter/use-browser-location";

/** Changes parameters of the page's address. An empty one is removed. */
export function setParams(changes: Record<string, string | undefined>, { push = false } = {}): void {
  const params = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) params.set(name, value);
    else params.delete(name);
  }
  navigate(location.pathname + (params.size > 0 ? `?${params.toString()}` : ""), { replace: !push });
}

/** State that lives in the address, so that it can be reloaded and shared. */
export function useParam(name: string): [string, (value: string | undefined) => void] {
  useSearch(); // what that returns has been decoded once already
  return [new URLSearchParams(location.search).get(name) ?? "", (value) => setParams({ [name]: value })];
}

/** A text as it is typed, which becomes `value` when the typing has paused. */
export function useTyping(value: string, settled: (text: string) => void): [string, (text: string) => void] {
  const [text, setText] = useState(value);
  const sent = useRef(value);
  const settle = useEffectEvent((typed: string) => settled((sent.current = typed)));
  useEffect(() => {
    // A link, or Back, has changed it.
    if (value !== sent.current) setText(value);
  }, [value]);
  useEffect(() => {
    const timer = setTimeout(() => settle(text), 150);
    return () => clearTimeout(timer);
  }, [text]);
  return [text, setText];
}
