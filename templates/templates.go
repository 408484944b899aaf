// Package templates holds the sources of the built-in templates.
package templates

import "embed"

// Sources has a folder for each template, with its manifest, its Debian
// packages and the script that finishes it.
//
//go:embed */template.json */packages */setup.sh
var Sources embed.FS
