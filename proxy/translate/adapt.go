package translate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// Adaptation is what a pod gets in one place and not in another.
type Adaptation struct {
	SchedulerName string
	NodeSelector  labels.Set
	Affinity      *corev1.Affinity
	Patch         *v1alpha1.PodPatch
	ClusterLabels topology.ClusterLabels
	// Apart is a topology key that was applied among the targets, and so is not within one.
	Apart string
}

// ApplyTo changes a template that the caller owns.
func (a Adaptation) ApplyTo(template *corev1.PodTemplateSpec) {
	spec := &template.Spec
	a.ClusterLabels.LeaveOut(spec)
	if a.Apart != "" {
		exclusive.Take(spec, a.Apart)
	}
	applyPatch(template, a.Patch)
	spec.SchedulerName = cmp.Or(a.SchedulerName, spec.SchedulerName)
	spec.Affinity = affinity.And(spec.Affinity, a.Affinity)
	if len(a.NodeSelector) > 0 {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, a.NodeSelector)
	}
}

func applyPatch(template *corev1.PodTemplateSpec, patch *v1alpha1.PodPatch) {
	if patch == nil {
		return
	}
	spec := &template.Spec
	template.Labels, template.Annotations = labels.Merge(template.Labels, patch.Labels), labels.Merge(template.Annotations, patch.Annotations)
	spec.NodeSelector = labels.Merge(spec.NodeSelector, patch.NodeSelector)
	toTarget(patch).applyToPod(spec)
	spec.Tolerations = append(spec.Tolerations, patch.Tolerations...)
	for _, secret := range patch.ImagePullSecrets {
		if !slices.Contains(spec.ImagePullSecrets, secret) {
			spec.ImagePullSecrets = append(spec.ImagePullSecrets, secret)
		}
	}
	spec.PriorityClassName = ptr.Deref(patch.PriorityClassName, spec.PriorityClassName)
	if spec.RuntimeClassName = cmp.Or(patch.RuntimeClassName, spec.RuntimeClassName); ptr.Deref(spec.RuntimeClassName, "") == "" {
		spec.RuntimeClassName = nil
	}
	for container := range containers(spec) {
		container.Image = rewrite(container.Image, patch.Images)
	}
	for _, volume := range spec.Volumes {
		if volume.Image != nil {
			volume.Image.Reference = rewrite(volume.Image.Reference, patch.Images)
		}
	}
}

func rewrite(image string, rules []v1alpha1.ImageRewrite) string {
	full, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image // The kubelet will say what is wrong with it.
	}
	for _, rule := range rules {
		// Whole parts only: example.com is not the beginning of example.company.
		rest, matches := strings.CutPrefix(full.String(), strings.TrimSuffix(rule.From, "/"))
		if matches && (rest == "" || strings.ContainsAny(rest[:1], "/@") || rest[0] == ':' && !strings.Contains(rest, "/")) {
			return strings.TrimSuffix(rule.To, "/") + rest
		}
	}
	return image
}
