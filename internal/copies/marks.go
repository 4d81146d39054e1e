package copies

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// What a copy carries, besides the labels that name its source.
const (
	// copyOfLabel is a digest of the object's name. It tells a copy from someone's clone of one.
	copyOfLabel = "outrigger.dev/copy-of"
	// copiedLabels and copiedAnnotations list the keys that came from the source, so
	// that they can be told from those that the target's controllers add.
	copiedLabels      = "outrigger.dev/copied-labels"
	copiedAnnotations = "outrigger.dev/copied-annotations"

	// PublishedLabel marks a copy that outlasts its pods, so that it keeps its address.
	PublishedLabel = "outrigger.dev/published"
	// PublisherAnnotation holds that copy's Publisher, as JSON.
	PublisherAnnotation = "outrigger.dev/published-by"
)

// Publisher is a source as a target's API server knows it. Its published copies stay as long
// as it has access to them.
type Publisher struct {
	User   string   `json:"user"`
	Groups []string `json:"groups,omitempty"`
}

func (p Publisher) String() string {
	encoded, _ := json.Marshal(p) // Strings always encode.
	return string(encoded)
}

// PublisherOf reports false for a copy that is not published.
func PublisherOf(object metav1.Object) (p Publisher, published bool) {
	err := json.Unmarshal([]byte(object.GetAnnotations()[PublisherAnnotation]), &p)
	return p, err == nil && p.User != ""
}

// Digest returns a short hash that can be a label's value.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

func nameDigest(object metav1.Object) string {
	return Digest([]byte(object.GetNamespace() + "/" + object.GetName()))
}

// Is reports whether some source made the object as a copy. A clone of one is its maker's.
func Is(object metav1.Object) bool {
	return object.GetLabels()[v1alpha1.SourceIDLabel] != "" && object.GetLabels()[copyOfLabel] == nameDigest(object)
}

// Marks are what Outrigger adds to a copy. An empty value removes its key.
type Marks struct {
	Labels, Annotations labels.Set
	// Implied are annotations that count as the original's, and that no excluded key removes.
	Implied labels.Set
}

// SetMetadata gives a copy its original's name, and the labels and annotations that may follow,
// less those that match an excluded key. What the target has added to the copy stays.
func SetMetadata(copied, original metav1.Object, marks Marks, excludedKeys []string) {
	copied.SetNamespace(original.GetNamespace())
	copied.SetName(original.GetName())
	before := copied.GetAnnotations()
	ownLabels, ownAnnotations := following(original.GetLabels(), excludedKeys), labels.Merge(following(original.GetAnnotations(), excludedKeys), marks.Implied)
	copied.SetLabels(overlay(copied.GetLabels(), before[copiedLabels], ownLabels,
		labels.Merge(marks.Labels, labels.Set{copyOfLabel: nameDigest(original)})))
	copied.SetAnnotations(overlay(before, before[copiedAnnotations], ownAnnotations,
		labels.Merge(marks.Annotations, labels.Set{copiedLabels: keyList(ownLabels), copiedAnnotations: keyList(ownAnnotations)})))
}

// CopiedAnnotations returns those of a copy's annotations that came from its original.
func CopiedAnnotations(copied metav1.Object) labels.Set {
	all := labels.Merge(copied.GetAnnotations(), nil)
	keys := strings.Split(all[copiedAnnotations], ",")
	maps.DeleteFunc(all, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return all
}

func keyList(set labels.Set) string {
	return strings.Join(slices.Sorted(maps.Keys(set)), ",")
}

// overlay replaces the keys that were copied before with the original's, and sets the marks.
func overlay(present labels.Set, copiedBefore string, original, marks labels.Set) labels.Set {
	result := labels.Merge(present, nil)
	for key := range strings.SplitSeq(copiedBefore, ",") {
		delete(result, key)
	}
	maps.Copy(result, original)
	for key, value := range marks {
		if result[key] = value; value == "" {
			delete(result, key)
		}
	}
	if len(result) == 0 {
		return nil
	}
	return result
}
