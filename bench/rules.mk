# The baselines run gVisor without Paddock's patches.
bench: .build/gvisor-unpatched/runsc

.build/gvisor-unpatched/runsc: tools/gvisor/go.mod tools/gvisor/go.sum $(wildcard tools/gvisor/*/*.go) scripts/gvisor.sh | packages
	scripts/gvisor.sh $(@D) '$(STRIP)' --unpatched

# Only the parts that fork a real project, which need no root. Try BENCH='-only=workspace/fork -rounds=5'.
.PHONY: bench-workspace
bench-workspace: bin/paddock base .build/gvisor-unpatched/runsc
	go run ./bench -only=workspace,rootless $(BENCH)
