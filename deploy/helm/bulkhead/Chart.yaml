apiVersion: v2
name: bulkhead
description: Kernel-enforced file isolation between projects on shared storage
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
