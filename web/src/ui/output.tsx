import "./output.css";
import type { Bytes } from "@paddock-run/sdk";
import { ChevronRight } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useRef, useState } from "react";
import { number } from "../text/format";
import { exact, output } from "../text/hostile";
import { useTail } from "./tail";

/** More text than this makes a page slow. */
const most = 200_000;

interface OutputProps {
  text: string;
  tone?: "red" | undefined;
  /** It is code or a file, and not what a program printed. */
  source?: boolean;
  fill?: boolean;
  /** Keeps its end in view as it grows. */
  follow?: boolean;
}

/** A sandbox's text of many lines. */
export function Output({ text, tone, source, fill, follow }: OutputProps): ReactNode {
  const shown = useMemo(() => {
    const cut = text.length > most ? `[${number(text.length - most)} characters are left out]` : "";
    return source ? exact(text.slice(0, most)) + (cut && `\n${cut}`) : (cut && `${cut}\n`) + output(text.slice(-most));
  }, [text, source]);
  const ref = useTail<HTMLPreElement>(follow === true);
  return (
    <pre ref={ref} className={`output wrap ${fill ? "fill" : ""}`} data-tone={tone} tabIndex={0}>
      {shown}
    </pre>
  );
}

/** A sandbox's HTML or SVG, in a frame that has no origin, no network and none of its scripts. */
export function Framed({ markup }: { markup: string }): ReactNode {
  const ref = useRef<HTMLIFrameElement>(null);
  const [loaded, setLoaded] = useState(false);
  const [height, setHeight] = useState(60);
  useEffect(() => {
    const frame = ref.current?.contentWindow;
    const resize = ({ source, data }: MessageEvent): void => {
      if (source === frame && typeof data === "number") setHeight(data);
    };
    addEventListener("message", resize);
    if (loaded) frame?.postMessage(markup, "*");
    return () => removeEventListener("message", resize);
  }, [loaded, markup]);
  // The one script that it allows is the frame's own.
  return (
    <iframe
      ref={ref}
      className="framed"
      title="Made in the sandbox"
      sandbox="allow-scripts"
      src={`${import.meta.env.BASE_URL}frame.html`}
      style={{ height }}
      onLoad={() => setLoaded(true)}
    />
  );
}

/** A sandbox's image. Its type is ours to give, and is never one that can hold a script. */
export function Picture({ bytes, type, alt }: { bytes: Bytes; type: string; alt: string }): ReactNode {
  const [url, setUrl] = useState<string | null>();
  useEffect(() => {
    const made = URL.createObjectURL(new Blob([bytes], { type: `image/${type}` }));
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [bytes, type]);
  if (url === null) return <p className="muted">This is not an image that the browser can read.</p>;
  return url && <img className="picture" src={url} alt={alt} onError={() => setUrl(null)} />;
}

/** A heading that opens. What it holds is drawn, and so fetched, only then, unless it must `keep` what is typed into it. */
export function Fold({
  summary,
  open = false,
  keep,
  children,
}: {
  summary: ReactNode;
  open?: boolean;
  keep?: boolean;
  children: ReactNode;
}): ReactNode {
  const [isOpen, setOpen] = useState(open);
  return (
    <details
      className="card fold"
      open={isOpen}
      onToggle={(event) => event.target === event.currentTarget && setOpen(event.currentTarget.open)}
    >
      <summary>
        <ChevronRight />
        {summary}
      </summary>
      {(isOpen || keep) && children}
    </details>
  );
}
