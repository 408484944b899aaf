import "./lists.css";
import {
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useRef,
  useState,
} from "react";

interface Props<T> {
  label: string;
  /** Its style gives `--columns`. */
  className: string;
  items: readonly T[];
  /** Of every row, in pixels. */
  height: number;
  keyOf: (item: T) => string | number;
  /** The cells of a row. One control among them has `data-row`, and the arrow keys move between those. */
  children: (item: T) => ReactNode;
  head?: ReactNode;
  /** Fetches more items, if there are any. */
  more?: (() => void) | undefined;
  /** The key of a row to bring into view, when that changes. */
  picked?: string | number | undefined;
  /** Told of each row that the keys move to. */
  onMove?: (item: T) => void;
  /** Told which rows are on the page. */
  onShown?: (items: readonly T[]) => void;
}

/** Rows beyond each edge, so that scrolling and the keys always find one. */
const margin = 8;
const moves: Record<string, number | undefined> = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

/** A list of any length, of which only what is in view is on the page. */
export function Rows<T>({
  label,
  className,
  items,
  height,
  keyOf,
  children,
  head,
  more,
  picked,
  onMove,
  onShown,
}: Props<T>): ReactNode {
  const ref = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [fits, setFits] = useState(20);
  const first = Math.max(Math.min(top, items.length - fits) - margin, 0);
  const last = Math.min(first + fits + 2 * margin, items.length);
  const indexOf = (key: unknown): number => items.findIndex((item) => keyOf(item) === key);

  useEffect(() => {
    const observer = new ResizeObserver(() => setFits(Math.ceil((ref.current?.clientHeight ?? 0) / height)));
    if (ref.current) observer.observe(ref.current);
    return () => observer.disconnect();
  }, [height]);

  // New rows at the top must not move those that are being read.
  const newest = items[0] && keyOf(items[0]);
  const wasNewest = useRef(newest);
  const holdStill = useEffectEvent(() => {
    const [box, added] = [ref.current, indexOf(wasNewest.current)];
    wasNewest.current = newest;
    if (!box || added <= 0 || box.scrollTop === 0) return;
    box.scrollTop += added * height;
    setTop(Math.floor(box.scrollTop / height));
  });
  useLayoutEffect(() => holdStill(), [newest]);

  const place = picked === undefined ? -1 : indexOf(picked);
  const reveal = useEffectEvent(() => {
    const [box, y] = [ref.current, place * height];
    if (box && place >= 0 && (y < box.scrollTop || y + height > box.scrollTop + box.clientHeight))
      box.scrollTop = y - box.clientHeight / 3;
  });
  const found = place >= 0;
  useEffect(() => reveal(), [picked, found]);

  const nearEnd = last + 3 * margin >= items.length;
  useEffect(() => {
    if (nearEnd) more?.();
  }, [nearEnd, more]);

  const tell = useEffectEvent(() => onShown?.(items.slice(first, last)));
  useEffect(() => {
    const timer = setTimeout(() => tell(), 120);
    return () => clearTimeout(timer);
  }, [items, first, last]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const move = moves[event.key];
    const from = (event.target as Element).closest("li")?.ariaPosInSet;
    if (!move || !from || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const item = items[Number(from) + move - 1];
    ref.current?.querySelector<HTMLElement>(`[aria-posinset="${Number(from) + move}"] [data-row]`)?.focus();
    if (item) onMove?.(item);
  };

  return (
    <div
      ref={ref}
      className={`rows ${className}`}
      onScroll={(event) => setTop(Math.floor(event.currentTarget.scrollTop / height))}
    >
      {head && (
        <div className="rows-head" aria-hidden>
          {head}
        </div>
      )}
      <ul aria-label={label} style={{ height: items.length * height }} onKeyDown={onKeyDown}>
        {items.slice(first, last).map((item, i) => (
          <li
            key={keyOf(item)}
            aria-posinset={first + i + 1}
            aria-setsize={more ? -1 : items.length}
            style={{ top: (first + i) * height, height }}
          >
            {children(item)}
          </li>
        ))}
      </ul>
    </div>
  );
}
