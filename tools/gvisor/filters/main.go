// Command filters prints the Go file of the kernel's compiled seccomp filters. gVisor's own releases
// have one, and its Go module does not, so that each start would compile its filter again.
package main

import (
	"fmt"
	"log"
	"strings"

	"gvisor.dev/gvisor/runsc/boot/filter/config"
)

const head = `package filter

import "gvisor.dev/gvisor/pkg/seccomp/precompiledseccomp"

const PrecompilationDisabledAtBuildTime = false

func ListPrecompiled() []string { return nil }

func GetPrecompiled(name string) (precompiledseccomp.Program, bool) {
	switch name {
`

func main() {
	programs, err := config.PrecompiledPrograms()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(head)
	for _, program := range programs {
		// Any other is compiled at the start.
		if has := func(text string) bool { return strings.Contains(program.Name, text) }; has(`Platform="systrap"`) && has("HostNetwork=false") && has("TPUProxy=false RDMAProxy=false") {
			fmt.Printf("case %q:\nreturn %s, true\n", program.Name, program.Expr("", "precompiledseccomp"))
		}
	}
	fmt.Print("}\nreturn precompiledseccomp.Program{}, false\n}\n")
}
