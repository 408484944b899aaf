.PHONY: image image-microvm

lint: .build/tools/helm

.build/tools/helm:
	scripts/conda.sh kubernetes-helm=4.2.0 $@

# For the tests. `make dist` writes the release's.
image: bin/paddock .build/NOTICES
	go run ./deploy/image --version dev --out .build/image.tar
