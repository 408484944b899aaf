.PHONY: test-cluster cluster cluster-reload cluster-tools

# Paddock from its chart, on two real kubelets with PostgreSQL and S3. It needs root.
test-cluster: image $(if $(filter -short,$(TESTFLAGS)),,image-microvm) code cluster-tools .build/tools/gotestsum
	@go list -deps -test ./test/e2e >/dev/null # it is built where no module can be fetched
	gotestsum --format=testname -- -count=1 -timeout=60m -tags=slow $(TESTFLAGS) ./test/cluster

# The same cluster, to debug by hand. VALUES names files of more values for the chart.
cluster: image code cluster-tools
	go run ./test/cluster/up $(VALUES)

cluster-reload: bin/paddock
	test/cluster/up/reload.sh

cluster-tools: .build/conda/kubernetes/bin/kubelet .build/debs .build/tools/helm .build/tools/weed .build/tools/postgres
	@PATH=$$PATH:/usr/sbin; command -v nft >/dev/null || scripts/packages.sh nftables
	@PATH=$$PATH:/usr/sbin; command -v ip >/dev/null || scripts/packages.sh iproute2

.build/conda/kubernetes/bin/kubelet:
	@command -v micromamba >/dev/null || { echo "These tests need Kubernetes, which is installed with micromamba. Put that on your PATH." >&2; exit 1; }
	rm -rf .build/conda/kubernetes
	micromamba create --yes --quiet --prefix $(CURDIR)/.build/conda/kubernetes --override-channels --channel conda-forge \
		kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 >/dev/null

.build/debs:
	scripts/unpack.sh $@ containerd runc containernetworking-plugins busybox-static
