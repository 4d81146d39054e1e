package election

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"

	"outrigger.dev/outrigger/internal/document"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// Admiralty's names mean here what they mean there. Its no-reservation and
// no-prefix-label-regexp ask for what Outrigger always does.
const (
	admiraltyNamespaceLabel = "multicluster-scheduler"
	admiraltyPrefix         = "multicluster.admiralty.io/"
	admiraltyElect          = admiraltyPrefix + "elect"
	admiraltyConstraints    = admiraltyPrefix + "proxy-pod-scheduling-constraints"
	admiraltyUseSpec        = admiraltyPrefix + "use-constraints-from-spec-for-proxy-pod-scheduling"
)

// IsToggle reports whether a pod's annotation switches something on.
func IsToggle(key string) bool {
	return slices.Contains([]string{v1alpha1.ElectAnnotation, v1alpha1.SourceAPIAnnotation, admiraltyElect, admiraltyUseSpec}, key)
}

// maxConstraintsBytes bounds an annotation that is parsed for every pod.
const maxConstraintsBytes = 32 << 10

// checkAnnotationKeys catches a misspelt key, which would otherwise let a pod run
// where its author meant to forbid.
func checkAnnotationKeys(annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if key == v1alpha1.GroupLabel {
			return fmt.Errorf("%s is a label: move it from the annotations to the labels", key)
		}
		if strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") && !steersElection(key) && key != v1alpha1.SourcePodAnnotation && key != v1alpha1.TraceAnnotation &&
			key != v1alpha1.GroupSizeAnnotation {
			return fmt.Errorf("annotation %s is unknown: use %s, %s, %s, %s, %s, %s or %s", key,
				v1alpha1.ElectAnnotation, v1alpha1.LocalAnnotation, v1alpha1.TargetConstraintsAnnotation, v1alpha1.AcceleratorsAnnotation, v1alpha1.ProfileAnnotation,
				v1alpha1.SourceAPIAnnotation, v1alpha1.GroupSizeAnnotation)
		}
	}
	return nil
}

// clusterWishes is the content of the annotation that chooses a cluster.
type clusterWishes struct {
	constraints
	Topology topology.Rules `json:"topology"`
}

// statedClusterConstraints returns the constraints in an annotation, or nil.
func statedClusterConstraints(annotations map[string]string) (*clusterWishes, error) {
	for _, key := range []string{v1alpha1.TargetConstraintsAnnotation, admiraltyConstraints} {
		value, ok := annotations[key]
		if !ok {
			continue
		}
		parsed, err := parseConstraints(value)
		if err != nil {
			return nil, fmt.Errorf("annotation %s: %w: write YAML or JSON with any of nodeSelector, affinity, tolerations, topologySpreadConstraints and topology", key, err)
		}
		return parsed, nil
	}
	return nil, nil
}

func parseConstraints(value string) (*clusterWishes, error) {
	if len(value) > maxConstraintsBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(value), maxConstraintsBytes)
	}
	encoded, err := document.One([]byte(value))
	if err != nil {
		return nil, err
	}
	parsed := &clusterWishes{}
	if encoded == nil {
		return parsed, nil
	}
	if encoded[0] != '{' {
		return nil, errors.New("it is a single value or a list, not a set of fields")
	}
	unknown, err := json.UnmarshalStrict(encoded, parsed)
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 {
		return nil, unknown[0]
	}
	return parsed, parsed.Topology.Validate(field.NewPath("topology")).ToAggregate()
}
