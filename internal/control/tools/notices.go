package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// maxRefusals is how many distinct refusals a result mentions, out of the first maxRefusalEvents.
	maxRefusals      = 5
	maxRefusalEvents = 100

	// refusalPhrase is how the gateway's own messages, and so a guest's notices, describe a refusal.
	refusalPhrase = "the gateway refused"
)

// collectRefusals finds the requests that the gateway has refused since the call began. It reads the audit log, because
// the guest mentions a refusal only for a command that fails, and a pipeline such as `pip install x | tail` does not.
func (c *call) collectRefusals(ctx context.Context) {
	query := auditlog.Query{Sandbox: c.box.ID, Types: []string{string(audit.NetRefusal)}, Since: c.began}
	lines, _ := c.Log.List(ctx, c.caller, query, maxRefusalEvents) // after an error, the guest's notice is used
	for _, line := range lines {
		var event audit.Event
		if json.Unmarshal(line.JSON, &event) != nil || event.Target == "" {
			continue
		}
		text := fmt.Sprintf("%s %.200s: %.200s", refusalPhrase, event.Target, event.Details.Text("reason"))
		if rule := event.Details.Text("would_allow"); rule != "" {
			text += fmt.Sprintf("; the sandbox's owner can allow it with: paddock net allow %s '%s'", c.box.ID, rule)
		}
		if len(c.refusals) < maxRefusals && !slices.Contains(c.refusals, text) {
			c.refusals = append(c.refusals, text)
		}
	}
}

// printNotices prints what a program's own output does not explain: the guest's notice, such as that memory ran out,
// and the gateway's refusals.
func (c *call) printNotices(guestNotice string) {
	refusals := c.refusals
	for line := range strings.Lines(rpc.Sanitize(guestNotice)) {
		line = strings.TrimSpace(line)
		if !strings.Contains(line, refusalPhrase) {
			c.printf("[Note: %s.]", line)
		} else if len(refusals) == 0 {
			refusals = []string{line}
		}
	}

	for _, refusal := range refusals {
		c.printf("[Note: %s.]", refusal)
	}
	if len(refusals) > 0 {
		c.print("[You cannot change the network rules. Continue without that access, or ask the user.]")
	}
}
