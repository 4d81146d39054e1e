// Package gang sends the pods of a PodGroup to one target, all or none. A gang is
// one offer, recorded on its PodGroup. Its members are held there, and released
// together once enough of them are claimed.
package gang

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
)

// RecordAnnotation holds a PodGroup's Record, as JSON.
const RecordAnnotation = "outrigger.dev/gang"

// Record is where a gang is offered. PodGroups store it, so its fields must keep
// their meaning.
type Record struct {
	placement.Place
	// Since is when it was made, and Deadline when to stop waiting for nodes.
	Since    metav1.MicroTime `json:"since"`
	Deadline metav1.Time      `json:"deadline"`
}

// RecordOf returns nil for a group with no record, or a damaged one.
func RecordOf(group podgroup.Group) *Record {
	record := &Record{}
	if json.Unmarshal([]byte(group.GetAnnotations()[RecordAnnotation]), record) != nil || record.Node == "" {
		return nil
	}
	return record
}

// Records writes records in the background, as the scheduling cycle does no I/O.
type Records struct {
	groups *podgroup.Cache
	queue  *worker.Queue[podgroup.Ref]

	mu     sync.Mutex
	wishes map[podgroup.Ref]*wish
}

type wish struct {
	group  podgroup.Group
	record *Record
}

// NewRecords returns a writer of the records on a cache's groups.
func NewRecords(groups *podgroup.Cache) *Records {
	return &Records{groups: groups, queue: worker.NewQueue[podgroup.Ref]("gang records"), wishes: map[podgroup.Ref]*wish{}}
}

// Set has the record replaced, or removed for nil, on this very version of the group.
func (r *Records) Set(group podgroup.Group, record *Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wishes[group.Ref()] = &wish{group, record}
	r.queue.Add(group.Ref())
}

// Start writes until ctx ends.
func (r *Records) Start(ctx context.Context) error {
	r.queue.Run(ctx, 2, func(ctx context.Context, ref podgroup.Ref) error {
		r.mu.Lock()
		w := r.wishes[ref]
		r.mu.Unlock()
		if w == nil {
			return nil
		}
		err := r.write(ctx, w.group, w.record)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && r.wishes[ref] == w {
			delete(r.wishes, ref)
		}
		return err
	})
	return nil
}

// write takes losing to another change for no error: that change brings a new decision.
func (r *Records) write(ctx context.Context, group podgroup.Group, record *Record) error {
	updated, annotations := group.DeepCopy(), map[string]string{}
	maps.Copy(annotations, group.GetAnnotations())
	delete(annotations, RecordAnnotation)
	if record != nil {
		// Strings and times always encode.
		encoded, _ := json.Marshal(record)
		annotations[RecordAnnotation] = string(encoded)
	}
	updated.SetAnnotations(annotations)
	_, err := r.groups.Client(group.Ref()).Update(ctx, updated, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Copy describes the PodGroup that a target should make, or says why none would do.
func Copy(group podgroup.Group) (*v1alpha1.Gang, error) {
	spec, _, err := unstructured.NestedMap(group.Object, "spec")
	if err != nil {
		return nil, err
	}
	for _, field := range []string{"resourceClaims", "parentCompositePodGroupName"} {
		if _, used := spec[field]; used {
			return nil, fmt.Errorf("PodGroup %s has spec.%s, which cannot follow it to another cluster", group.GetName(), field)
		}
	}
	// minResources is checked against today's nodes, so it would prevent a scale-up.
	// The target works out the priority itself, and has no Workload.
	for _, field := range []string{"minResources", "priority", "preemptionPolicy", "workloadRef"} {
		delete(spec, field)
	}
	if spec == nil {
		spec = map[string]any{}
	}
	encoded, err := json.Marshal(spec)
	return &v1alpha1.Gang{APIGroup: string(group.Ref().API), Name: group.GetName(), Spec: runtime.RawExtension{Raw: encoded}}, err
}
