import { Compass } from "lucide-react";
import type { ReactNode } from "react";
import { Redirect, Route, Switch } from "wouter";
import { AgentsPage } from "../agents/list";
import { AuditPage } from "../audit/page";
import { ComparePage } from "../batches/compare";
import { BatchesPage } from "../batches/list";
import { BatchPage } from "../batches/page";
import { ReferencePage } from "../reference/page";
import { SandboxesPage } from "../sandboxes/list";
import { SandboxPage } from "../sandboxes/page";
import { KeysPage } from "../team/keys";
import { SecretsPage } from "../team/secrets";
import { UsagePage } from "../team/usage";
import { BuildPage } from "../templates/build";
import { TemplatesPage } from "../templates/list";
import { Page } from "../ui/page";
import { Empty } from "../ui/states";
import { VolumePage, VolumesPage } from "../volumes/pages";

export function Routes(): ReactNode {
  return (
    <Switch>
      <Route path="/">
        <Redirect href="/sandboxes" replace />
      </Route>
      <Route path="/sandboxes" component={SandboxesPage} />
      <Route path="/sandboxes/:id/:tab?">{({ id, tab }) => <SandboxPage key={id} id={id} tab={tab} />}</Route>
      <Route path="/agents" component={AgentsPage} />
      <Route path="/batches" component={BatchesPage} />
      <Route path="/batches/:id">{({ id }) => <BatchPage key={id} id={id} />}</Route>
      <Route path="/batches/:before/compare/:after">
        {({ before, after }) => <ComparePage before={before} after={after} />}
      </Route>
      <Route path="/templates" component={TemplatesPage} />
      <Route path="/templates/builds/:id">{({ id }) => <BuildPage key={id} id={id} />}</Route>
      <Route path="/volumes" component={VolumesPage} />
      <Route path="/volumes/:id">{({ id }) => <VolumePage key={id} id={id} />}</Route>
      <Route path="/secrets" component={SecretsPage} />
      <Route path="/keys" component={KeysPage} />
      <Route path="/usage" component={UsagePage} />
      <Route path="/audit" component={AuditPage} />
      <Route path="/api" component={ReferencePage} />
      <Route>
        <Page title="Not found">
          <Empty icon={Compass} title="There is no such page" text="Choose one from the menu, or press Ctrl K." />
        </Page>
      </Route>
    </Switch>
  );
}
