package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const maxRefusals = 5

// findRefusals asks the audit log, since a guest passes one on only to what fails, and `pip install x | tail` never does.
func (c *call) findRefusals(ctx context.Context, since time.Time) {
	lines, _ := c.Log.List(ctx, c.caller, auditlog.Query{Sandbox: c.box.ID, Types: []string{string(audit.NetRefusal)}, Since: since}, 100) // the guest's notice remains
	for _, line := range lines {
		var e audit.Event
		if json.Unmarshal(line.JSON, &e) != nil || e.Target == "" {
			continue
		}
		text := fmt.Sprintf("the gateway refused %.200s: %.200s", e.Target, e.Details.Text("reason"))
		if rule := e.Details.Text("would_allow"); rule != "" {
			text += fmt.Sprintf("; the sandbox's owner can allow it with: paddock net allow %s '%s'", c.box.ID, rule)
		}
		if !slices.Contains(c.refusals, text) && len(c.refusals) < maxRefusals {
			c.refusals = append(c.refusals, text)
		}
	}
}

// tell passes on what the output does not explain.
func (c *call) tell(notice string) {
	refusals := c.refusals
	for line := range strings.Lines(rpc.Sanitize(notice)) {
		line = strings.TrimSpace(line)
		if !strings.Contains(line, "the gateway refused") {
			c.say("[Note: %s.]", line)
		} else if len(refusals) == 0 {
			refusals = []string{line}
		}
	}
	for _, line := range refusals {
		c.say("[Note: %s.]", line)
	}
	if len(refusals) > 0 {
		c.say("[You cannot change the network's rules. Do without, or ask the user.]")
	}
}
