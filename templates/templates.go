// Package templates holds the sources of the built-in templates.
package templates

import "embed"

// Sources has a folder for each template, with its template.json and setup.sh.
//
//go:embed */template.json */setup.sh
var Sources embed.FS
