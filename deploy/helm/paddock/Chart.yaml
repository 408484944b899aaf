apiVersion: v2
name: paddock
description: Disposable Linux computers for AI agents
home: https://github.com/paddock-run/paddock
# `make dist` sets both to the version of the release.
version: 0.1.0
appVersion: 0.1.0
# The chart uses the sleep action of preStop hooks and the appArmorProfile field, which need Kubernetes 1.30.
kubeVersion: ">=1.30.0-0"
