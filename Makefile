# gVisor needs this Go release. Any Go from 1.21 on downloads it by itself.
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false
export PATH := $(CURDIR)/.build/tools:$(PATH)

PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null | sed 's/^v//' | grep . || echo 0.1.0)

PAYLOAD := internal/host/bundle/payload
PACKAGES := github.com/paddock-run/paddock/...
STRIP := -s -w

# tests_in is a pattern of the names of the tests in some files.
tests_in = $(shell sed -n 's/^func \(Test\w*\).*/\1/p' $(1) | paste -sd '|')

.DELETE_ON_ERROR:
.NOTPARALLEL:
.PHONY: build demo test test-unit test-race test-upgrade test-full test-agents harnesses test-storage test-microvm test-hosts test-clients fuzz soak lint generate bench dist install clean packages clients base code FORCE

build: bin/paddock

demo: bin/paddock
	scripts/with-server.sh examples/sales-report/run.sh

test: bin/paddock code .build/tools/gotestsum .build/tools/postgres
	@scripts/packages.sh git curl e2fsprogs
	gotestsum --format=testname -- -count=1 -timeout=30m $(PACKAGES)

# The tests that need no root, network or sandbox, with the race detector. The others' files have the constraint !unit.
# Go runs a package's tests again only if the package, or a file that its tests read, has changed.
UNIT_PACKAGES = $$(go list -tags=unit $(PACKAGES) | grep -vE '/test/(e2e|guards)$$')
# SQLite is translated C with locks of its own. Checking it for races would take most of the tests' time.
UNCHECKED := $(foreach package,sqlite/lib libc,-gcflags='modernc.org/$(package)=-race=false -d=checkptr=0')
test-unit: .build/tools/gotestsum
	@scripts/packages.sh gcc git
	@CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 gotestsum --format=pkgname --format-hide-empty-pkg -- \
		-race $(UNCHECKED) -tags=unit -short -vet=off -coverprofile=.build/unit.cover $(TESTFLAGS) $(UNIT_PACKAGES)
	@scripts/coverage.sh .build/unit.cover 70

# The core end-to-end tests, against a server and runners that have the race detector.
RACE_TESTS = $(call tests_in,$(patsubst %,test/e2e/%_test.go,all_or_nothing commands files fork lifecycle pause restart rewind rules secrets))
test-race: bin/paddock base .build/tools/gotestsum
	scripts/race.sh .build/race
	PADDOCK_TEST_PROGRAM=$(CURDIR)/.build/race/paddock scripts/no-races.sh \
		gotestsum --format=testname -- -count=1 -timeout=20m -run='^($(RACE_TESTS))$$' ./test/e2e

# The release stores one of everything, and the present executable opens it all. It needs root.
RELEASE := bb76e0e
test-upgrade: bin/paddock base .build/release/bin/paddock .build/tools/gotestsum
	gotestsum --format=testname -- -count=1 -timeout=10m -tags=slow ./test/upgrade

.build/release/bin/paddock: scripts/release.sh
	scripts/release.sh $(RELEASE) .build/release

test-full: test test-unit test-race test-upgrade test-web test-clients test-agents test-storage test-microvm test-hosts test-toolchains test-projects test-cluster

# Our SDKs as packages, E2B's clients and MCP's, each against a real server.
test-clients: bin/paddock code clients .build/tools/gotestsum
	gotestsum --format=testname -- -count=1 -timeout=20m -tags=slow $(TESTFLAGS) ./test/clients/...

# Each rules.mk adds what its client needs.
clients:

# The four tested coding agents against a scripted model, a large batch and the meters, each through crashes.
test-agents: bin/paddock harnesses .build/tools/gotestsum
	@scripts/packages.sh git
	gotestsum --format=testname -- -count=1 -timeout=25m -tags=slow $(TESTFLAGS) -run='^TestAgents' ./test/e2e

HARNESSES ?= opencode claude-code codex gemini
harnesses: bin/paddock
	@scripts/with-server.sh sh -ec 'for name in $(HARNESSES); do bin/paddock template prepare base+$$name; done'

# Large sandboxes, a hundred kills, full disks, and real S3 and Vault servers. It needs root.
test-storage: bin/paddock base .build/tools/gotestsum .build/tools/weed .build/tools/vault .build/tools/postgres
	@scripts/packages.sh e2fsprogs
	gotestsum --format=testname -- -count=1 -p=1 -timeout=45m -tags=slow $(TESTFLAGS) -run='^TestSlow' ./test/e2e ./internal/storage/blob

# The driver's suite, the tests of commands and files, and selftest, behind microVMs. It needs root.
# It emulates, so that it passes on any host: `make test-microvm PADDOCK_MICROVM_ACCEL=kvm` tries the real thing.
PADDOCK_MICROVM_ACCEL ?= tcg
CORE_TESTS = $(call tests_in,test/e2e/commands_test.go test/e2e/files_test.go test/e2e/steps_test.go)
test-microvm: bin/paddock base .build/tools/gotestsum
	@scripts/packages.sh qemu-system-x86 e2fsprogs xfsprogs
	PADDOCK_DEFAULT_ISOLATION=microvm PADDOCK_MICROVM_ACCEL=$(PADDOCK_MICROVM_ACCEL) gotestsum --format=testname -- -count=1 -timeout=25m -tags=slow -skip=TestBaseTemplate \
		-run='^($(CORE_TESTS)|TestMicroVM.*|TestUndoBringsBack.*|TestUndoRefuses.*|TestDiskLimit|TestAVolumeIsAFileSystem|TestAVolumeThroughPauseForkAndRewind|TestIsolation|TestASnapshotSeesWritesThroughAMapping|TestASnapshotSeesAMappedWriteInEveryOrder|TestASnapshotIsConsistentWithItsVolumes)$$' ./test/e2e ./internal/host/driver/microvm ./internal/host/driver/microvm/kernel ./internal/sys/sparse

# The packages, installs from real registries, the other ways to build a template, and a virtual machine with systemd and cgroup v2. It needs root.
test-hosts: dist code .build/tools/gotestsum
	@scripts/packages.sh qemu-system-x86 e2fsprogs
	gotestsum --format=testname -- -count=1 -timeout=25m -tags=slow $(TESTFLAGS) ./test/hosts

# `make test` runs only the targets' seeds, since a search does not give the same result twice.
FUZZTIME ?= 30s
fuzz:
	scripts/fuzz.sh $(FUZZTIME)

# Half an hour of many clients' work through kills, a full disk and a failing store. It needs root. Try SOAK='-duration=6m -clients=10'.
soak: bin/paddock base .build/tools/postgres
	@scripts/packages.sh e2fsprogs
	go test -count=1 -timeout=0 -tags=soak -v ./test/soak $(SOAK)

lint: .build/tools/golangci-lint .build/tools/protoc-gen-go .build/tools/ruff .build/tools/eslint
	@scripts/packages.sh shellcheck
	scripts/lint.sh

# The protobuf code, the SDKs' models, and the blocking Python client.
generate: .build/tools/protoc-gen-go .build/tools/ruff .build/tools/eslint
	cd proto && buf generate
	python3 -B -m sdk.generator
	python3 sdk/python/generate_sync.py

bench: bin/paddock code .build/tools/postgres
	@scripts/packages.sh runc python3-venv
	go run ./bench

dist: bin/paddock .build/NOTICES
	scripts/dist.sh $(VERSION)

install: bin/paddock .build/NOTICES
	scripts/install.sh "$(DESTDIR)$(PREFIX)"

clean:
	rm -rf .build bin dist internal/server/dashboard/built/app $(PAYLOAD)/*.zst $(PAYLOAD)/*.sha256

packages:
	@scripts/packages.sh gcc mmdebstrap debian-archive-keyring

# These build a template into the cache, so that no test has to wait for it.
base code: bin/paddock
	@scripts/with-server.sh bin/paddock template prepare $@

# Go knows what is out of date, and leaves its output alone when nothing is.
bin/paddock: $(PAYLOAD)/gvisor.sha256 $(PAYLOAD)/guest.sha256 $(PAYLOAD)/runner.sha256 FORCE
	go build -ldflags='$(STRIP) -X main.version=$(VERSION)' -o $@ ./cmd/paddock

.build/paddock-guest: FORCE
	@go build -ldflags='$(STRIP)' -o $@.new ./cmd/paddock-guest
	@cmp -s $@.new $@ || cp $@.new $@

$(PAYLOAD)/guest.sha256: .build/paddock-guest internal/host/bundle/pack/main.go
	go run ./internal/host/bundle/pack guest $< $(PAYLOAD)

.build/runner/paddock-runner: FORCE
	@go build -ldflags='$(STRIP)' -o .build/paddock-runner.new ./cmd/paddock-runner
	@cmp -s .build/paddock-runner.new $@ || install -D .build/paddock-runner.new $@

$(PAYLOAD)/runner.sha256: .build/runner/paddock-runner internal/host/bundle/pack/main.go
	go run ./internal/host/bundle/pack runner $(<D) $(PAYLOAD)

$(PAYLOAD)/gvisor.sha256: tools/gvisor/go.mod tools/gvisor/go.sum $(wildcard tools/gvisor/*/*.go) $(shell find tools/gvisor/_patches -type f) scripts/gvisor.sh internal/host/bundle/patch/main.go | packages
	scripts/gvisor.sh .build/gvisor '$(STRIP)'
	go run ./internal/host/bundle/pack gvisor .build/gvisor $(PAYLOAD)

.build/NOTICES: go.mod tools/gvisor/go.mod scripts/notices.sh
	scripts/notices.sh > $@

# Each tool is pinned by a module of its own, so that none can move another's versions.
.build/tools/gotestsum: tools/test/go.mod
	go build -C tools/test -o $(CURDIR)/.build/tools/ tool

.build/tools/golangci-lint: tools/lint/go.mod
	go build -C tools/lint -o $(CURDIR)/.build/tools/ tool

.build/tools/protoc-gen-go: tools/proto/go.mod
	go build -C tools/proto -o $(CURDIR)/.build/tools/ tool

.build/tools/weed:
	scripts/conda.sh seaweedfs=4.18 $@

.build/tools/postgres:
	scripts/postgres.sh $@

.build/tools/vault:
	scripts/conda.sh vault=1.21 $@

# With mypy and buf.
.build/tools/ruff: tools/python/requirements.txt
	@scripts/packages.sh python3 python3-venv
	python3 -m venv --clear .build/python
	.build/python/bin/pip install --quiet --disable-pip-version-check --requirement $<
	mkdir -p $(@D) && ln -sf -t $(@D) ../python/bin/ruff ../python/bin/mypy ../python/bin/buf

# With tsc. They need Node 20 or later.
.build/tools/eslint: tools/node/package.json tools/node/package-lock.json
	cd tools/node && npm ci --ignore-scripts --no-audit --no-fund
	mkdir -p $(@D) && ln -sf -t $(@D) ../../tools/node/node_modules/.bin/eslint ../../tools/node/node_modules/.bin/tsc
	touch $@

include $(wildcard sdk/*/rules.mk test/clients/*/rules.mk) web/rules.mk bench/rules.mk deploy/rules.mk test/cluster/rules.mk test/toolchains/rules.mk
