package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// Claiming returns the demand of a pod with the devices of its claim templates, which a summary counts by their class. The
// lookup returns nil for a template that the source lacks. What a request asks beyond its class is left to the target.
func (d *Demand) Claiming(claims []corev1.PodResourceClaim, template func(name string) *resourcev1.ResourceClaimTemplate) *Demand {
	if len(claims) == 0 {
		return d
	}
	claiming := *d
	claiming.requests = maps.Clone(d.requests)
	for _, claim := range claims {
		found := template(ptr.Deref(claim.ResourceClaimTemplateName, ""))
		if found == nil {
			claiming.unknownDevices = true
			continue
		}
		for _, request := range found.Spec.Spec.Devices.Requests {
			if exactly := request.Exactly; exactly == nil {
				claiming.unknownDevices = true
			} else if !ptr.Deref(exactly.AdminAccess, false) {
				claiming.requests[corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+exactly.DeviceClassName)] += max(1, exactly.Count)
			}
		}
	}
	claiming.size = shapeOf(d.size, claiming.requests)
	return &claiming
}

func (d *Demand) claimsUnknown() bool {
	return d.unknownDevices || slices.ContainsFunc(d.members, (*Demand).claimsUnknown)
}

func isDeviceClass(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
}

// shows reports whether a target's summary would show a resource that it has.
func (t *Target) shows(name corev1.ResourceName) bool {
	if isDeviceClass(name) {
		return t.Summary != nil && t.Summary.CountsDevices
	}
	return !slices.Contains(t.IgnoredResources, name)
}
