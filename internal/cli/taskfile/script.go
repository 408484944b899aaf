package taskfile

import (
	"regexp"
	"strings"
)

var (
	// The shell's own [ "$X" ] is valid JSON too, so a cell needs more than a bracket to be a list.
	startOfArgv = regexp.MustCompile(`^\[(?:["']|\s+"(?:[^"\\]|\\.)*"\s*,)`)
	plainWord   = regexp.MustCompile(`^[\w./:@%+,-]+$`)
	// Later in a script, a no-break space may be meant.
	pastedSpace = regexp.MustCompile(`^\s*[\w./-]*\x{a0}`)
)

// readScript takes a script, or a list of arguments of which it makes one.
func readScript(v value) (script string, err error) {
	if startOfArgv.MatchString(v.cell) {
		if v, err = v.unpack(); err != nil {
			return "", err
		}
	}
	if v.kind() != '[' {
		return readScriptText(v)
	}
	items, err := v.items()
	if err != nil {
		return "", err
	}
	words := make([]string, len(items))
	for i, item := range items {
		if words[i], err = item.text(); err != nil {
			return "", err
		}
		if !plainWord.MatchString(words[i]) {
			words[i] = "'" + strings.ReplaceAll(words[i], "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " "), nil
}

func readScriptText(v value) (string, error) {
	script, err := v.text()
	switch {
	case err != nil || blank(script):
		return "", err
	case v.cell == "TRUE" || v.cell == "FALSE": // what a spreadsheet makes of the shell's true and false
		return strings.ToLower(script), nil
	case pastedSpace.MatchString(script):
		return "", invalid("%.40q has a no-break space, which the shell takes for a letter", script).WithHint("type its spaces again")
	}
	return script, nil
}
