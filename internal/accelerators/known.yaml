# A node has the first model of which it matches an item of `nodes`, and is selected by that item's labels.
# The labels that an autoscaler knows of a pool at zero come first: GKE's, Karpenter's, and the instance type
# for EKS's node groups and AKS. Those of NVIDIA's feature discovery and AMD's labeller appear once a node runs.
- name: B200
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-b200
    - karpenter.k8s.aws/instance-gpu-name: b200
    - eks.amazonaws.com/instance-gpu-name: b200
    - node.kubernetes.io/instance-type: p6-b200.*
    - nvidia.com/gpu.product: NVIDIA-B200
- name: H200
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-h200-141gb
    - karpenter.k8s.aws/instance-gpu-name: h200
    - eks.amazonaws.com/instance-gpu-name: h200
    - karpenter.azure.com/sku-gpu-name: H200
    - node.kubernetes.io/instance-type: p5e*
    - node.kubernetes.io/instance-type: Standard_N*_H200_v5
    - nvidia.com/gpu.product: NVIDIA-H200
    - nvidia.com/gpu.product: NVIDIA-H200-NVL
- name: H100
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-h100-*80gb
    - karpenter.k8s.aws/instance-gpu-name: h100
    - eks.amazonaws.com/instance-gpu-name: h100
    - karpenter.azure.com/sku-gpu-name: H100
    - node.kubernetes.io/instance-type: p5.*
    - node.kubernetes.io/instance-type: Standard_N*_H100_v5
    - nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    - nvidia.com/gpu.product: NVIDIA-H100-PCIe
    - nvidia.com/gpu.product: NVIDIA-H100-NVL
- name: A100-80GB
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-a100-80gb
    - {karpenter.k8s.aws/instance-gpu-name: a100, karpenter.k8s.aws/instance-gpu-memory: "81920"}
    - {eks.amazonaws.com/instance-gpu-name: a100, eks.amazonaws.com/instance-gpu-memory: "81920"}
    - node.kubernetes.io/instance-type: p4de.*
    - node.kubernetes.io/instance-type: Standard_N*_A100_v4
    - nvidia.com/gpu.product: NVIDIA-A100-*-80GB
    - nvidia.com/gpu.product: NVIDIA-A100-80GB-PCIe
- name: A100
  aliases: [A100-40GB]
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-tesla-a100
    - {karpenter.k8s.aws/instance-gpu-name: a100, karpenter.k8s.aws/instance-gpu-memory: "40960"}
    - {eks.amazonaws.com/instance-gpu-name: a100, eks.amazonaws.com/instance-gpu-memory: "40960"}
    - node.kubernetes.io/instance-type: p4d.*
    - node.kubernetes.io/instance-type: Standard_ND96asr_v4
    - nvidia.com/gpu.product: "*A100-*-40GB"
- name: L40S
  nodes:
    - karpenter.k8s.aws/instance-gpu-name: l40s
    - eks.amazonaws.com/instance-gpu-name: l40s
    - node.kubernetes.io/instance-type: g6e.*
    - nvidia.com/gpu.product: NVIDIA-L40S
- name: L4
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-l4
    - karpenter.k8s.aws/instance-gpu-name: l4
    - eks.amazonaws.com/instance-gpu-name: l4
    - node.kubernetes.io/instance-type: g6.*
    - node.kubernetes.io/instance-type: gr6.*
    - nvidia.com/gpu.product: NVIDIA-L4
- name: A10G
  nodes:
    - karpenter.k8s.aws/instance-gpu-name: a10g
    - eks.amazonaws.com/instance-gpu-name: a10g
    - node.kubernetes.io/instance-type: g5.*
    - nvidia.com/gpu.product: NVIDIA-A10G
- name: A10
  nodes:
    - node.kubernetes.io/instance-type: Standard_NV36ad*_A10_v5
    - node.kubernetes.io/instance-type: Standard_NV72ads_A10_v5
    - nvidia.com/gpu.product: NVIDIA-A10
- name: T4
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-tesla-t4
    - karpenter.k8s.aws/instance-gpu-name: t4
    - eks.amazonaws.com/instance-gpu-name: t4
    - karpenter.azure.com/sku-gpu-name: T4
    - node.kubernetes.io/instance-type: g4dn.*
    - node.kubernetes.io/instance-type: Standard_NC*_T4_v3
    - nvidia.com/gpu.product: Tesla-T4
- name: V100
  nodes:
    - cloud.google.com/gke-accelerator: nvidia-tesla-v100
    - karpenter.k8s.aws/instance-gpu-name: v100
    - eks.amazonaws.com/instance-gpu-name: v100
    - karpenter.azure.com/sku-gpu-name: V100
    - node.kubernetes.io/instance-type: p3*
    - node.kubernetes.io/instance-type: Standard_NC*s_v3
    - nvidia.com/gpu.product: Tesla-V100*GB
- name: MI325X
  nodes:
    - amd.com/gpu.product-name: AMD_Instinct_MI325*
- name: MI300X
  nodes:
    - node.kubernetes.io/instance-type: Standard_N*_MI300X_v5
    - amd.com/gpu.product-name: AMD_Instinct_MI300X*
- name: MI250
  aliases: [MI250X]
  nodes:
    - amd.com/gpu.product-name: AMD_Instinct_MI250*
- name: MI210
  nodes:
    - amd.com/gpu.product-name: AMD_Instinct_MI210*
