# What admission webhooks add to a pod for their own cluster's sake. docs/api.md describes the
# fields, as a PodChaperon's spec.injections. The chart value source.injections adds rows, or replaces one by its name.
- name: IRSA
  volumes: [aws-iam-token]
  env: [AWS_ROLE_ARN, AWS_WEB_IDENTITY_TOKEN_FILE, AWS_REGION, AWS_DEFAULT_REGION, AWS_STS_REGIONAL_ENDPOINTS]
  replacedBy: [eks-pod-identity-token]
  identity: true
- name: EKS Pod Identity
  volumes: [eks-pod-identity-token]
  env: [AWS_CONTAINER_CREDENTIALS_FULL_URI, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, AWS_REGION, AWS_DEFAULT_REGION, AWS_STS_REGIONAL_ENDPOINTS]
  replacedBy: [aws-iam-token]
  identity: true
  # It needs an agent on the node, and an association with that very cluster.
  sourceOnly: true
- name: Azure workload identity
  volumes: [azure-identity-token*, azure-workload-identity-*]
  env: [AZURE_CLIENT_ID, AZURE_TENANT_ID, AZURE_FEDERATED_TOKEN_FILE, AZURE_AUTHORITY_HOST]
  identity: true
- name: Istio
  containers: [istio-proxy, istio-init, istio-validation]
  volumes: [istio-envoy, istio-data, istio-podinfo, istio-token, istiod-ca-cert, istio-ca-crl, workload-socket, credential-socket, workload-certs]
  marks: [sidecar.istio.io/status, security.istio.io/tlsMode]
- name: Linkerd
  containers: [linkerd-proxy, linkerd-init, linkerd-network-validator, linkerd-debug]
  volumes: [linkerd-proxy-init-xtables-lock, linkerd-identity-end-entity, linkerd-identity-token]
  marks: [linkerd.io/created-by, linkerd.io/proxy-version, linkerd.io/trust-root-sha256, linkerd.io/control-plane-ns, linkerd.io/workload-ns]
