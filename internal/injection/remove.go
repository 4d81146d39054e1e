package injection

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Has reports whether a pod has an injection, or another that does its job.
func Has(spec *corev1.PodSpec, row v1alpha1.Injection) bool {
	return has(spec, row) || has(spec, v1alpha1.Injection{Volumes: row.ReplacedBy})
}

func has(spec *corev1.PodSpec, row v1alpha1.Injection) bool {
	if len(row.Containers) > 0 {
		return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool { return text.MatchesAny(row.Containers, c.Name) })
	}
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return text.MatchesAny(row.Volumes, v.Name) })
}

// Without returns a copy of a pod as it was before some injections.
func Without(pod *corev1.Pod, rows ...v1alpha1.Injection) *corev1.Pod {
	pod = pod.DeepCopy()
	spec := &pod.Spec
	for _, row := range rows {
		handlers := map[string]corev1.ProbeHandler{}
		injected := func(c corev1.Container) bool {
			if text.MatchesAny(row.Containers, c.Name) {
				readHandlers(&c, handlers)
			}
			return text.MatchesAny(row.Containers, c.Name)
		}
		spec.InitContainers, spec.Containers = slices.DeleteFunc(spec.InitContainers, injected), slices.DeleteFunc(spec.Containers, injected)
		spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return text.MatchesAny(row.Volumes, v.Name) })
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				c := &list[i]
				c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return text.MatchesAny(row.Volumes, m.Name) })
				c.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool { return text.MatchesAny(row.Env, e.Name) })
				restoreHandlers(c, handlers)
			}
		}
		for _, marks := range []map[string]string{pod.Labels, pod.Annotations} {
			maps.DeleteFunc(marks, func(key, _ string) bool { return text.MatchesAny(row.Marks, key) })
		}
	}
	return pod
}

// readHandlers adds the probes and hooks that Istio has pointed at its sidecar, by their new paths.
func readHandlers(sidecar *corev1.Container, handlers map[string]corev1.ProbeHandler) {
	for _, variable := range sidecar.Env {
		if variable.Name == "ISTIO_KUBE_APP_PROBERS" {
			_ = json.Unmarshal([]byte(variable.Value), &handlers) // What cannot be read stays as it is.
		}
	}
}

func restoreHandlers(c *corev1.Container, handlers map[string]corev1.ProbeHandler) {
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		if probe != nil && probe.HTTPGet != nil {
			if original, rewritten := handlers[probe.HTTPGet.Path]; rewritten {
				probe.ProbeHandler = original
			}
		}
	}
	hooks := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
		if hook != nil && hook.HTTPGet != nil {
			if original, rewritten := handlers[hook.HTTPGet.Path]; rewritten {
				hook.HTTPGet, hook.TCPSocket = original.HTTPGet, original.TCPSocket
			}
		}
	}
}
