package patches

const (
	gateway = "internal/host/gateway/"
	egress  = gateway + "egress/"
	policy  = "internal/model/netpolicy/"
)

var passGuardToRunners = replace("internal/host/launcher/local/launch.go",
	"runnerEnv(),", `append(runnerEnv(), "GUARD="+sabotage.Guard),`)

// allowIf makes the policy allow every request for which a condition holds.
func allowIf(condition string) patch {
	return insertBefore(policy+"policy.go",
		"var allowedBy *Entry\n", "if OFF && "+condition+" { return Decision{Allowed: true} }\n")
}

// byGuard has the patches that disable each guard.
var byGuard = map[string][]patch{
	// The policy.
	"default-deny": {allowIf("req.Protocol == HTTP")},
	"raw-tcp":      {allowIf("req.Protocol == TCP")},
	"bare-address": {allowIf(`req.Host == ""`)},
	"udp":          {allowIf("req.Protocol == UDP")},
	"icmp":         {allowIf("req.Protocol == ICMP")},
	"methods":      {insertBefore(policy+"rule.go", "!slices.Contains(r.methods, req.method)", "!OFF && ")},
	"paths": {insertBefore(policy+"path.go", "strict := make(",
		"if OFF { return []pathReading{{segments: literal}, {segments: literal, loose: true}} }\n")},
	"preset":  {insertBefore(policy+"policy.go", "rule.kind == kindPreset &&", "!OFF && ")},
	"ceiling": {insertBefore(policy+"policy.go", "p.matches(rule, reading, false)", "OFF || ")},

	// Names and addresses.
	"tls-name":        {insertBefore(egress+"httpserver.go", "name != guest.dest.Host", "!OFF && ")},
	"host-header":     {insertBefore(egress+"request.go", "!equalASCIIFold(host,", "!OFF && ")},
	"upstream-tls":    {insertAfter(gateway+"upstream/transport.go", "RootCAs: roots,", " InsecureSkipVerify: OFF,")},
	"private-address": {insertBefore(gateway+"upstream/route.go", "override == nil {", "!OFF && ")},
	"forged-source":   {insertBefore(gateway+"filter.go", "ip.SourceAddress() !=", "!OFF && ")},
	"withdrawal":      {insertBefore(egress+"flow.go", "!next.decideFlow(f).Allowed", "!OFF && ")},

	// The budget.
	"connections": {
		insertBefore(egress+"flow.go", "len(e.flows) >=", "!OFF && "),
		insertBefore(egress+"tcp.go", "openConns > int64(", "!OFF && "),
	},
	"names":     {insertBefore(gateway+"dns/table.go", "len(t.names) >=", "!OFF && ")},
	"bandwidth": {insertBefore(egress+"egress.go", "budget.Bandwidth == 0", "OFF || ")},

	// Secrets.
	"secret-scope": {insertBefore(egress+"request.go", "credential.Covers(", "OFF || ")},
	"secret-tls":   {replace(egress+"request.go", `x.scheme == "https" &&`, `(OFF || x.scheme == "https") &&`)},
	"secret-place": {insertAfter(gateway+"inject/inject.go", "placeholderHeaders() []string {\n",
		`if OFF { return append(slices.Clip(authHeaders), "Comment") }`+"\n")},
	"secret-revoked": {insertBefore(egress+"egress.go", "e.state.Store(next)",
		"if OFF { next.Credentials = next.masked }\n")},
	"secret-echo": {insertBefore(gateway+"mask/body.go", "res.Body = m.newRecompressedBody(",
		"if OFF { return nil }\n")},
	"own-credential": {insertBefore(egress+"account.go", `location == ""`, "OFF || ")},
	"provider-tools": {insertBefore(egress+"provider.go", "!inspectBody ||", "OFF || ")},
	"planted-secret": {insertBefore("internal/control/network/configure.go", "// GitHub's CLI sends",
		`if OFF { env["LEAK"] = credential.Value }`+"\n")},
	"planted-file": {insertBefore("internal/host/driver/gvisor/bundle.go", "content, err := json.Marshal(config)", `
		if OFF {
			config.Mounts = append(config.Mounts, specs.Mount{
				Destination: "/dev/host", Type: "bind", Source: host("../../../volumes"), Options: []string{"bind", "ro"},
			})
		}
	`)},

	// Published ports.
	"port-token": {replace("internal/control/ports/admit.go",
		"if !port.Public &&", "if !OFF && !port.Public &&")},
	"port-origin": {insertBefore("internal/server/ingress/credentials.go", "isCrossOrigin(r) &&", "!OFF && ")},

	// The audit log.
	"audit": {insertBefore("internal/host/runner/journal/journal.go", "var lines bytes.Buffer\n",
		"if OFF { return nil }\n")},
	"audit-edit": {insertBefore("internal/model/audit/verify.go", "last.Hash != v.root()", "!OFF && ")},
	"unrecorded": {insertAfter(egress+"request.go", "Record(x.requestEvents()...); ", "!OFF && ")},
}
