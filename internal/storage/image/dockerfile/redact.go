package dockerfile

import (
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// WithoutValues returns a Dockerfile's text for the audit log. Its ENV and ARG instructions keep their variables' names
// and lose the values, which may be secret. It returns "" for a Dockerfile that cannot be parsed.
func WithoutValues(content string) string {
	text, err := textfile.Decode([]byte(content))
	if err != nil {
		return ""
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return ""
	}

	lines := strings.SplitAfter(text, "\n")
	for _, node := range parsed.AST.Children {
		keyword := strings.ToUpper(node.Value)
		if keyword != "ENV" && keyword != "ARG" {
			continue
		}
		clear(lines[node.StartLine-1 : min(node.EndLine, len(lines))])
		lines[node.StartLine-1] = strings.Join(append([]string{keyword}, variableNames(node)...), " ") + "\n"
	}
	return strings.Join(lines, "")
}

func variableNames(node *parser.Node) (names []string) {
	instruction, err := instructions.ParseInstruction(node)
	if err != nil {
		return nil
	}
	switch c := instruction.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			names = append(names, pair.Key)
		}
	case *instructions.ArgCommand:
		for _, pair := range c.Args {
			names = append(names, pair.Key)
		}
	}
	return names
}
