package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// doubtAbout describes a limited resource that no pod takes, while pods take another of its vendor that has no limit. Pools
// may be at zero, so nothing else shows that its name is misspelt. It returns "" if there is none.
func doubtAbout(limited []corev1.ResourceName, taken corev1.ResourceList, limit string) string {
	for _, written := range limited {
		vendor, _, extended := strings.Cut(string(written), "/")
		if _, used := taken[written]; used || !extended {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(taken)) {
			if strings.HasPrefix(string(name), vendor+"/") && !slices.Contains(limited, name) {
				return fmt.Sprintf("no pod takes %s, and pods take %s, which has no %s: check the name", written, name, limit)
			}
		}
	}
	return ""
}

func doubtfulMaxPrice(limits *v1alpha1.PriceLimits, taken corev1.ResourceList) string {
	return doubtAbout(slices.Sorted(maps.Keys(limits.MaxPrice)), taken, "maxPrice")
}
