.PHONY: image image-microvm

lint: .build/tools/helm

.build/tools/helm:
	scripts/conda.sh kubernetes-helm=4.2.0 $@

# The container image for the cluster tests. `make dist` builds the image of a release.
image: bin/paddock .build/NOTICES
	go run ./deploy/image --version dev --out .build/image.tar

# The image of a microVM's pod, which also has QEMU and a kernel. Building it needs access to Debian's archive.
image-microvm: bin/paddock .build/NOTICES .build/microvm-root.tar
	go run ./deploy/image --repository localhost/paddock-microvm --version dev --base .build/microvm-root.tar \
		--env PADDOCK_MICROVM_KERNEL=/kernel.deb --out .build/image-microvm.tar

.build/microvm-root.tar: scripts/microvm-root.sh
	@scripts/packages.sh mmdebstrap debian-archive-keyring
	scripts/microvm-root.sh $@
