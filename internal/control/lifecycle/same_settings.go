package lifecycle

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// A create whose name is taken returns the sandbox that has the name, but only if that is what the create asks for.

func initialOf(box *sandbox.Sandbox, req Request) *sandbox.Initial {
	access := sha256.Sum256(fmt.Appendf(nil, "%q %q", rulesOf(box), grantsOf(box)))
	return &sandbox.Initial{
		Template: strings.TrimSuffix(req.Template, ":"+image.Latest),
		TTL:      req.TTL,
		Access:   fmt.Sprintf("%.12x", access),
	}
}

// checkSameSettings fails with a conflict that names each setting in which the two sandboxes differ.
func checkSameSettings(existing, wanted *sandbox.Sandbox, req Request, onlyName bool) error {
	if existing.DecryptErr != nil {
		return existing.DecryptErr
	}
	var found differences
	// A stronger isolation than the default is no surprise, and a weaker one than the key's or the team's would be.
	if req.Isolation != "" || wanted.Isolation != sandbox.GVisor {
		found.compare("isolation", existing.Isolation, wanted.Isolation)
	}
	if !onlyName {
		found.compareSource(existing, wanted)
		found.comparePlain(existing, wanted)
		found.compareAccess(existing, wanted)
		found.compareLifetime(existing, wanted, req)
		found.compareValues("variable", existing.Env, wanted.Env)
		// Labels may be added later, so only those of the request count.
		labels := maps.Clone(existing.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool {
			_, asked := wanted.Labels[key]
			return !asked
		})
		found.compareValues("label", labels, wanted.Labels)
	}
	if len(found) == 0 {
		return nil
	}
	return errdefs.New(errdefs.Conflict,
		"the sandbox %q exists with other settings: %s", existing.Name, strings.Join(found, "; ")).
		WithHint("choose another name, remove it with `paddock rm %s`, or give the name alone to use it as it is",
			existing.Name)
}

// differences has a phrase for each setting that differs.
type differences []string

func (d *differences) compare(setting string, has, wanted any) {
	if reflect.DeepEqual(has, wanted) {
		return
	}
	describe := func(value any) string { return fmt.Sprintf("%.200s", cmp.Or(fmt.Sprint(value), "none")) }
	*d = append(*d, fmt.Sprintf("its %s is %s and not %s", setting, describe(has), describe(wanted)))
}

// compareValues names the keys that differ, and never their values, which may be passwords.
func (d *differences) compareValues(kind string, has, wanted map[string]string) {
	keys := slices.Concat(slices.Collect(maps.Keys(has)), slices.Collect(maps.Keys(wanted)))
	slices.Sort(keys)
	var differing []string
	for _, key := range slices.Compact(keys) {
		value, inHas := has[key]
		wantedValue, inWanted := wanted[key]
		if inHas != inWanted || value != wantedValue {
			differing = append(differing, key)
		}
	}
	if len(differing) > 0 {
		*d = append(*d, fmt.Sprintf("it differs in the %s %.200s", kind, strings.Join(differing, ", ")))
	}
}

func (d *differences) compareSource(existing, wanted *sandbox.Sandbox) {
	d.compare("template", existing.Template, wanted.Template)
	// A tag that has moved since is still the same setting, and another tag of the same image is as good.
	if existing.Initial != nil && existing.Template == wanted.Template && existing.Image != wanted.Image {
		has := cmp.Or(existing.Initial.Template, existing.Template)
		d.compare("template", has, cmp.Or(wanted.Initial.Template, wanted.Template))
	}
	if wanted.Origin != "" {
		d.compare("starting snapshot", existing.Origin, wanted.Origin)
	}
	d.compare("repository", existing.Git.URL, wanted.Git.URL)
	d.compare("ref", existing.Git.Ref, wanted.Git.Ref)
	has := cmp.Or(existing.Agent, &sandbox.Agent{})
	agent := cmp.Or(wanted.Agent, &sandbox.Agent{})
	d.compare("harness", has.Harness, agent.Harness)
	d.compare("model", has.Model, agent.Model)
	d.compare("base URL", has.BaseURL, agent.BaseURL)
	if !slices.Equal(has.MCP, agent.MCP) {
		*d = append(*d, "it has other MCP servers")
	}
}

// byteSize is compared exactly, and shown rounded.
type byteSize int64

func (b byteSize) String() string { return sandbox.FormatBytes(int64(b)) }

func (d *differences) comparePlain(existing, wanted *sandbox.Sandbox) {
	has := plainSettings(existing)
	for i, setting := range plainSettings(wanted) {
		d.compare(setting.name, has[i].value, setting.value)
	}
}

func (d *differences) compareAccess(existing, wanted *sandbox.Sandbox) {
	if budget := wanted.Network.Budget; budget.WithDefaults(existing.Network.Budget) != existing.Network.Budget {
		*d = append(*d, "it has another network budget")
	}
	if grantedMoreSince(existing, wanted) {
		return
	}
	d.compare("list of network rules", strings.Join(rulesOf(existing), ", "), strings.Join(rulesOf(wanted), ", "))
	if !slices.Equal(grantsOf(existing), grantsOf(wanted)) {
		has := variablesOf(existing)
		*d = append(*d, fmt.Sprintf("it has other secrets (in %q, and the request has %q)", has, variablesOf(wanted)))
	}
}

// grantedMoreSince reports whether a sandbox was created with the wanted rules and secrets, and has only been
// allowed more since. So a script that creates a sandbox and then allows it a host can be run again.
// A wanted deny rule must hold now, and a later rule could override it.
func grantedMoreSince(existing, wanted *sandbox.Sandbox) bool {
	denies := func(entry netpolicy.Entry) bool { return entry.Deny }
	if existing.Initial == nil || existing.Initial.Access != wanted.Initial.Access {
		return false
	}
	if slices.ContainsFunc(wanted.Network.Rules, denies) {
		return false
	}
	return containsAll(rulesOf(existing), rulesOf(wanted)) && containsAll(grantsOf(existing), grantsOf(wanted))
}

func (d *differences) compareLifetime(existing, wanted *sandbox.Sandbox, req Request) {
	if req.Idle != nil {
		d.compare("idle time", existing.Idle, wanted.Idle)
	}
	if existing.Initial != nil {
		d.compare("ttl", describeTTL(existing.Initial.TTL), describeTTL(req.TTL))
	}
}

func describeTTL(ttl time.Duration) string {
	if ttl == 0 {
		return ""
	}
	return ttl.String()
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(item string) bool { return !slices.Contains(list, item) })
}

// rulesOf lists a sandbox's rules in order. Each run of allows or denies is sorted, since its order means nothing.
func rulesOf(box *sandbox.Sandbox) []string {
	entries := box.Network.Rules
	rules := make([]string, len(entries))
	runStart := 0
	for i, entry := range entries {
		rules[i] = entry.String()
		if i+1 == len(entries) || entries[i+1].Deny != entry.Deny {
			slices.Sort(rules[runStart : i+1])
			runStart = i + 1
		}
	}
	return rules
}

func grantsOf(box *sandbox.Sandbox) []string {
	var grants []string
	for _, grant := range box.Network.Grants {
		grants = append(grants, grant.Variable+"="+grant.Secret)
	}
	slices.Sort(grants)
	return grants
}

func variablesOf(box *sandbox.Sandbox) []string {
	variables := []string{}
	for _, grant := range box.Network.Grants {
		variables = append(variables, grant.Variable)
	}
	return variables
}

func mountsOf(box *sandbox.Sandbox) []string {
	var mounts []string
	for _, mount := range box.Mounts {
		text := mount.Volume + ":" + mount.Path
		if mount.ReadOnly {
			text += ":ro"
		}
		mounts = append(mounts, text)
	}
	slices.Sort(mounts)
	return mounts
}
