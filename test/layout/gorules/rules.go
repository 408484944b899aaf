//go:build ruleguard

// The rules in this file are run by golangci-lint, through gocritic's ruleguard check.
package gorules

import "github.com/quasilyte/go-ruleguard/dsl"

func cmpOrOnErrors(m dsl.Matcher) {
	m.Match(`cmp.Or($first, $*_)`).
		Where(m["first"].Type.Implements("error")).
		Report("cmp.Or evaluates every argument, even after a failure; check each error in turn")
}

func statementInAnIf(m dsl.Matcher) {
	m.Match(`if $statement; $_ { $*_ }`).
		Where(!m["statement"].Node.Is("AssignStmt")).
		Report("give this statement a line of its own, before the if")
}

func longAssignment(m dsl.Matcher) {
	m.Match(`$_, $_, $*_ = $_, $_, $_, $*_`, `$_, $_, $*_ := $_, $_, $_, $*_`).
		Report("assign one value at a time")
}

func stateOutsideTheStateMachine(m dsl.Matcher) {
	m.Import("github.com/paddock-run/paddock/internal/model/sandbox")
	m.Match(`$box.State = $_`).
		Where(m["box"].Type.Is("*sandbox.Sandbox") && m.File().PkgPath.Matches("/internal/(control|server)/") &&
			!m.File().Name.Matches(`_test\.go$`)).
		Report("change a sandbox's state with its method Apply")
}
