// Package topology spreads pods over, and keeps them within, the levels that an
// operator's labels define. It turns short rules into affinity, which upstream's
// plugins then apply: in the source to choose a cluster, and in that to choose a node.
package topology

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxLevels, maxWeight = 32, 100

// Rules are what a pod, or a profile, asks of the topology. Pods store them, so
// their fields must keep their meaning.
type Rules struct {
	// Peers are the pods to spread from, or stay with.
	Peers Peers `json:"peers,omitzero"`
	// Spread prefers the values of each label that have the fewest peers.
	Spread []Level `json:"spread,omitempty"`
	// Together requires the value of each label that the first peer has.
	Together []string `json:"together,omitempty"`
	// Require and Forbid are labels that must be present, and absent.
	Require []string `json:"require,omitempty"`
	Forbid  []string `json:"forbid,omitempty"`
}

// Peers names pods of the same namespace. With neither field, they are those of the
// broadest Service that selects the pod, or else those with the same labels.
type Peers struct {
	Service  string                `json:"service,omitempty"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Level is a label to spread over.
type Level struct {
	Key string `json:"key"`
	// Weight is what a peer there counts for. The default is 1.
	Weight *int32 `json:"weight,omitempty"`
}

// Validate names each field that is wrong.
func (r *Rules) Validate(path *field.Path) field.ErrorList {
	errs := validation.ValidateLabelSelector(r.Peers.Selector, validation.LabelSelectorValidationOptions{}, path.Child("peers", "selector"))
	if r.Peers.Service != "" && r.Peers.Selector != nil {
		errs = append(errs, field.Forbidden(path.Child("peers", "selector"), "set service or selector, not both"))
	}
	if len(r.Spread) > maxLevels {
		errs = append(errs, field.TooMany(path.Child("spread"), len(r.Spread), maxLevels))
	}
	for i, level := range r.Spread {
		errs = append(errs, validation.ValidateLabelName(level.Key, path.Child("spread").Index(i).Child("key"))...)
		if w := level.Weight; w != nil && (*w < 1 || *w > maxWeight) {
			errs = append(errs, field.Invalid(path.Child("spread").Index(i).Child("weight"), *w, "must be from 1 to 100"))
		}
	}
	for _, list := range []struct {
		name string
		keys []string
	}{{"together", r.Together}, {"require", r.Require}, {"forbid", r.Forbid}} {
		if len(list.keys) > maxLevels {
			errs = append(errs, field.TooMany(path.Child(list.name), len(list.keys), maxLevels))
		}
		for i, key := range list.keys {
			errs = append(errs, validation.ValidateLabelName(key, path.Child(list.name).Index(i))...)
		}
	}
	return errs
}

// Over returns a pod's rules on top of a profile's. What the operator requires or
// forbids stays, and the pod's other fields replace the profile's.
func (r Rules) Over(profile Rules) Rules {
	if r.Peers == (Peers{}) {
		r.Peers = profile.Peers
	}
	if len(r.Spread) == 0 {
		r.Spread = profile.Spread
	}
	if len(r.Together) == 0 {
		r.Together = profile.Together
	}
	r.Require, r.Forbid = slices.Concat(profile.Require, r.Require), slices.Concat(profile.Forbid, r.Forbid)
	return r
}

// NeedPeers reports whether any rule is about other pods.
func (r *Rules) NeedPeers() bool {
	return len(r.Spread)+len(r.Together) > 0
}
