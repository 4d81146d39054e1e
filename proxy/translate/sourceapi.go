package translate

import (
	"cmp"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// credentialsPath is where clients look for a pod's token, CA bundle and namespace.
const credentialsPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// UseSourceAPI makes a template's in-cluster configuration lead to another server,
// with the credentials in a Secret.
func UseSourceAPI(template *corev1.PodTemplateSpec, server *url.URL, secret string) {
	const volume = "outrigger-source-api"
	spec := &template.Spec
	spec.AutomountServiceAccountToken = new(false)
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}})
	for container := range containers(spec) {
		if !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == credentialsPath }) {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: credentialsPath, ReadOnly: true})
		}
		// First, so that the container's own variables can replace them or refer to them.
		container.Env = slices.Insert(container.Env, 0,
			corev1.EnvVar{Name: "KUBERNETES_SERVICE_HOST", Value: server.Hostname()},
			corev1.EnvVar{Name: "KUBERNETES_SERVICE_PORT", Value: cmp.Or(server.Port(), "443")},
		)
	}
}
