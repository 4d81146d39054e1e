package protocol

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/proxy/placement"
)

// gangAnnotation holds a PodGroup's record, as JSON.
const gangAnnotation = "outrigger.dev/gang"

// GangRecordOf returns nil for a group with no record, or a damaged one.
func GangRecordOf(group podgroup.Group) *placement.GroupRecord {
	record := &placement.GroupRecord{}
	if json.Unmarshal([]byte(group.GetAnnotations()[gangAnnotation]), record) != nil || record.Node == "" {
		return nil
	}
	return record
}

// WithGangRecord returns a copy of a group that has a record, or none for nil.
func WithGangRecord(group podgroup.Group, record *placement.GroupRecord) *unstructured.Unstructured {
	updated, annotations := group.DeepCopy(), map[string]string{}
	maps.Copy(annotations, group.GetAnnotations())
	delete(annotations, gangAnnotation)
	if record != nil {
		encoded, _ := json.Marshal(record) // Strings and times always encode.
		annotations[gangAnnotation] = string(encoded)
	}
	updated.SetAnnotations(annotations)
	return updated
}
