import "./ui/base.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { cache } from "./data/queries";
import { followLink } from "./data/session";
import { App } from "./shell/app";

followLink();
addEventListener("hashchange", followLink);

createRoot(document.getElementById("root") ?? document.body).render(
  <QueryClientProvider client={cache}>
    <Router base="/dashboard">
      <App />
    </Router>
  </QueryClientProvider>,
);
