// Package templates holds the sources of the built-in templates.
package templates

import "embed"

// Sources has a folder for each template. That of base has its manifest, its Debian packages and
// the script that finishes it. The others are what `paddock template build` takes.
//
//go:embed base browser code
var Sources embed.FS
