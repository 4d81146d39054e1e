// Package tie is the record of where a claim's data is. The proxy writes it, and the plugin reads it.
package tie

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// What a claim carries in the source.
const (
	// Annotation holds the Tie, as JSON.
	Annotation = "outrigger.dev/volume-tie"
	// CopiesAnnotation lists, with commas, the virtual nodes behind which a per-cluster claim may have a copy.
	CopiesAnnotation = "outrigger.dev/volume-copies"
	// Finalizer holds a deleted claim until its copy has been deleted too.
	Finalizer = "outrigger.dev/volume"
)

// EphemeralLabel brings the claims of a proxy pod's generic ephemeral volumes to the webhook, which
// keeps the source from provisioning them.
const EphemeralLabel = "outrigger.dev/provisioned-in-target"

// What its copy carries. Each holds the claim's UID.
const (
	// OriginalUID tells the copy from another claim of its name.
	OriginalUID = "outrigger.dev/original-uid"
	// DeletedWith is on a copy that goes when that claim does. Without it, a copy stays.
	DeletedWith = "outrigger.dev/deleted-with"
)

// Unused is on the copy of a provisional tie, and holds the tie's Releases. A source that is restored from a snapshot
// has an older number, and would otherwise take a volume for unused that has been written to since.
const Unused = "outrigger.dev/unused"

// Tie names a claim's copy. Claims store it, so its fields must keep their meaning.
type Tie struct {
	// Cluster is the UID of the target's kube-system namespace.
	Cluster types.UID `json:"cluster"`
	// Copy is the UID of the claim there. No pod is released before it is set.
	Copy types.UID `json:"copy,omitempty"`
	// Source is the source whose label that claim had then, or "" for the target's own.
	Source string `json:"source,omitempty"`
	// Provisional is nil for a tie that is final.
	Provisional *Provisional `json:"provisional,omitempty"`
}

// Provisional is a tie to a volume that no pod is known to have been bound with. It can be undone.
type Provisional struct {
	// Released are the chaperons that may have been bound. Each is entered before its release, and
	// struck out once it is declined, so whatever is not known counts as a use.
	Released []string `json:"released,omitempty"`
	// Releases counts all that have ever been entered.
	Releases int `json:"releases,omitempty"`
	// Undoing is set before the copy is deleted. No pod is released from then on.
	Undoing bool `json:"undoing,omitempty"`
}

// ProvisionalOf returns nil for a claim whose tie is final, or that has none.
func ProvisionalOf(claim metav1.Object) *Provisional {
	if t := Of(claim); t != nil {
		return t.Provisional
	}
	return nil
}

// Of returns nil for a claim that has no tie. One that cannot be read leads to no cluster.
func Of(claim metav1.Object) *Tie {
	encoded, found := claim.GetAnnotations()[Annotation]
	if !found {
		return nil
	}
	var t Tie
	if json.Unmarshal([]byte(encoded), &t) != nil {
		return &Tie{}
	}
	return &t
}

func (t Tie) String() string {
	encoded, _ := json.Marshal(t) // Strings always encode.
	return string(encoded)
}

// Node returns the virtual node behind which a claim's volume is, or is to be, or "".
func Node(claim metav1.Object) string {
	return claim.GetAnnotations()[v1alpha1.VolumeNodeAnnotation]
}

// Shared reports whether each target has the claim already, so that it ties a pod to none.
func Shared(claim metav1.Object) bool {
	return claim.GetAnnotations()[v1alpha1.VolumeAnnotation] == v1alpha1.VolumeShared
}

// PerCluster reports whether each target gets a volume of its own, so that the claim ties a pod to none.
func PerCluster(claim metav1.Object) bool {
	return claim.GetAnnotations()[v1alpha1.VolumeAnnotation] == v1alpha1.VolumePerCluster
}

// Copies returns the virtual nodes in a claim's CopiesAnnotation.
func Copies(claim metav1.Object) []string {
	return strings.FieldsFunc(claim.GetAnnotations()[CopiesAnnotation], func(r rune) bool { return r == ',' })
}

// Leads reports whether a claim leads its pods to a claim of its name, behind a virtual node.
func Leads(claim metav1.Object, node string, there metav1.Object) bool {
	if slices.Contains(Copies(claim), node) {
		return true
	}
	if t := Of(claim); t != nil && t.Copy != "" {
		return t.Copy == there.GetUID() && Node(claim) == node
	}
	return Shared(claim) || Node(claim) == node
}
