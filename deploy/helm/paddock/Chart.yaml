apiVersion: v2
name: paddock
description: Disposable Linux computers for AI agents
home: https://github.com/paddock-run/paddock
# `make dist` sets both to the release's.
version: 0.1.0
appVersion: 0.1.0
# For the sleep action before a stop, and the AppArmor field.
kubeVersion: ">=1.30.0-0"
