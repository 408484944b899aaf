.PHONY: image image-microvm

lint: .build/tools/helm

.build/tools/helm:
	scripts/conda.sh kubernetes-helm=4.2.0 $@

image: bin/paddock .build/NOTICES
	go run ./deploy/image --version $(VERSION) --out .build/image.tar
