apiVersion: v2
name: outrigger
description: A multi-cluster pod scheduler for Kubernetes
type: application
version: 0.1.0
appVersion: "0.1.0"
# Scheduling gates and webhook match conditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, multi-cluster, gpu, virtual-kubelet]
