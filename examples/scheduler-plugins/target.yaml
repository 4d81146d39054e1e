# A patch for the source's ClusterTarget, which sends its pods to that scheduler:
#
#   kubectl patch clustertarget target-1 --type merge --patch-file examples/scheduler-plugins/target.yaml
spec:
  schedulerName: scheduler-plugins-scheduler
  gangSchedulerName: scheduler-plugins-scheduler
  ignoredResources: [nvidia.com/vgpu]
