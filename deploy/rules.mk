.PHONY: image image-microvm

lint: .build/tools/helm

.build/tools/helm:
	scripts/conda.sh kubernetes-helm=4.2.0 $@

# For the tests. `make dist` writes the release's.
image: bin/paddock .build/NOTICES
	go run ./deploy/image --version dev --out .build/image.tar

# The same over QEMU and a kernel, for microVMs' pods. It needs Debian's archive.
image-microvm: bin/paddock .build/NOTICES .build/microvm-root.tar
	go run ./deploy/image --repository localhost/paddock-microvm --version dev --base .build/microvm-root.tar \
		--env PADDOCK_MICROVM_KERNEL=/kernel.deb --out .build/image-microvm.tar

.build/microvm-root.tar: scripts/microvm-root.sh
	@scripts/packages.sh mmdebstrap debian-archive-keyring
	scripts/microvm-root.sh $@
