// Command filters prints a Go file that contains the sentry's seccomp filters in compiled form. gVisor's own releases
// include such a file, but its Go module does not, and without the file every sentry compiles its filter at start.
package main

import (
	"fmt"
	"log"
	"strings"

	"gvisor.dev/gvisor/runsc/boot/filter/config"
)

const fileHeader = `package filter

import "gvisor.dev/gvisor/pkg/seccomp/precompiledseccomp"

const PrecompilationDisabledAtBuildTime = false

func ListPrecompiled() []string { return nil }

func GetPrecompiled(name string) (precompiledseccomp.Program, bool) {
	switch name {
`

const fileFooter = `}
return precompiledseccomp.Program{}, false
}
`

func main() {
	programs, err := config.PrecompiledPrograms()
	if err != nil {
		log.Fatal(err)
	}

	fmt.Print(fileHeader)
	for _, program := range programs {
		if isUsedByPaddock(program.Name) {
			fmt.Printf("case %q:\nreturn %s, true\n", program.Name, program.Expr("", "precompiledseccomp"))
		}
	}
	fmt.Print(fileFooter)
}

// isUsedByPaddock reports whether a filter is for the options that Paddock runs gVisor with. A filter's name lists its
// options. A sentry with other options still works, and compiles its filter at start.
func isUsedByPaddock(name string) bool {
	return strings.Contains(name, `Platform="systrap"`) &&
		strings.Contains(name, "HostNetwork=false") &&
		strings.Contains(name, "TPUProxy=false RDMAProxy=false")
}
