package database

import "strings"

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// searchPatterns returns a LIKE pattern for each word of a search, which matches lowercase text that contains the word.
func searchPatterns(search string) []string {
	words := strings.Fields(search)
	for i, word := range words {
		words[i] = "%" + likeEscaper.Replace(lowerASCII(word)) + "%"
	}
	return words
}

// like returns the condition that an expression matches a result of searchPatterns.
func like(expression, placeholder string) string {
	return expression + ` LIKE ` + placeholder + ` ESCAPE '\'`
}

// lowerASCII does what SQL's lower does in SQLite, and in PostgreSQL on our columns. Patterns are lowered here because
// PostgreSQL would lower a parameter by the rules of its locale.
func lowerASCII(text string) string {
	lowered := []byte(text)
	for i, c := range lowered {
		if 'A' <= c && c <= 'Z' {
			lowered[i] = c - 'A' + 'a'
		}
	}
	return string(lowered)
}
