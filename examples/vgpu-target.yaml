# A patch for a target that was installed with values-extender.yaml:
#
#   kubectl patch clustertarget target-1 --type merge --patch-file examples/vgpu-target.yaml
spec:
  schedulerName: outrigger-scheduler
  ignoredResources: [nvidia.com/vgpu, nvidia.com/gpumem]
