import { LogOut, Menu, Moon, Search, Sun, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";
import { useMe } from "../data/queries";
import { signOut } from "../data/session";
import { useStore } from "../data/store";
import { line } from "../text/hostile";
import { Button } from "../ui/button";
import { openPalette } from "./palette";
import { places } from "./places";
import { switchTheme, theme } from "./theme";

export function Brand(): ReactNode {
  return (
    <div className="brand">
      <img src={`${import.meta.env.BASE_URL}icon.svg`} alt="" width={22} height={22} />
      Paddock
    </div>
  );
}

export function Sidebar(): ReactNode {
  const [location] = useLocation();
  const [open, setOpen] = useState(false);
  const me = useMe().data;
  const dark = useStore(theme) === "dark";
  return (
    <aside className={open ? "sidebar open" : "sidebar"} aria-label="Paddock">
      <div className="row top">
        <Brand />
        <Button
          kind="quiet"
          icon={open ? X : Menu}
          label={open ? "Close the menu" : "Menu"}
          onClick={() => setOpen(!open)}
        />
      </div>
      <nav aria-label="Main" onClick={() => setOpen(false)}>
        <button type="button" className="jump" onClick={openPalette}>
          <Search />
          <span className="grow">Go to…</span>
          <kbd className="wide-only">Ctrl K</kbd>
        </button>
        {places.map((group, i) => (
          <div key={i}>
            {group.map(([href, name, Icon]) => (
              <Link key={href} href={href} aria-current={location.startsWith(href) ? "page" : undefined}>
                <Icon />
                {name}
              </Link>
            ))}
          </div>
        ))}
        <div className="row who">
          <div className="grow">
            <div className="name clip">{line(me?.team.name)}</div>
            <div className="muted small clip">Key: {line(me?.key.name ?? me?.key.hint)}</div>
          </div>
          <Button
            kind="quiet"
            little
            icon={dark ? Sun : Moon}
            label={dark ? "Light theme" : "Dark theme"}
            onClick={switchTheme}
          />
          <Button kind="quiet" little icon={LogOut} label="Sign out" onClick={signOut} />
        </div>
      </nav>
    </aside>
  );
}
