package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/lab"
)

// Recorder follows one namespace in all clusters of a lab. It watches their shared etcd, the
// stream that the API servers' watches are made from, so it misses nothing while one is down.
type Recorder struct {
	etcd              *clientv3.Client
	source, namespace string
	// stored has the last event for each key, since a deletion comes with no value.
	stored map[string]Event

	mu       sync.Mutex
	revision int64
	events   []Event
	byPod    map[string][]Event
	// err is why the recording has ended.
	err error
}

// Record follows a namespace, which must have no pods yet, until the context ends.
func Record(ctx context.Context, l *lab.Lab, namespace string) (*Recorder, error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{l.EtcdURL}, Context: ctx})
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd: %w", err)
	}
	r := &Recorder{etcd: etcd, source: l.Source.Name, namespace: namespace, stored: map[string]Event{}, byPod: map[string][]Event{}}
	if r.revision, err = r.currentRevision(ctx); err != nil {
		return nil, errors.Join(err, etcd.Close())
	}
	// All keys, so that every revision shows, and a gap cannot pass for a quiet time.
	changes := etcd.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(r.revision+1))
	go func() {
		defer etcd.Close()
		err := r.follow(changes)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = fmt.Errorf("the history ends at revision %d: %w", r.revision, err)
	}()
	return r, nil
}

// Events returns every event up to this moment, or an error if any may be missing.
func (r *Recorder) Events(ctx context.Context) ([]Event, error) {
	now, err := r.currentRevision(ctx)
	if err != nil {
		return nil, err
	}
	var events []Event
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		events = slices.Clip(r.events)
		return r.revision >= now, r.err
	})
	return events, err
}

// Of returns the events that have come so far for one proxy pod.
func (r *Recorder) Of(pod string) []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.byPod[pod])
}

func (r *Recorder) currentRevision(ctx context.Context) (int64, error) {
	response, err := r.etcd.Get(ctx, "/")
	if err != nil {
		return 0, fmt.Errorf("reading etcd's revision: %w", err)
	}
	return response.Header.Revision, nil
}

func (r *Recorder) follow(changes clientv3.WatchChan) error {
	for response := range changes {
		if err := response.Err(); err != nil {
			return err
		}
		for _, change := range response.Events {
			if err := r.record(change); err != nil {
				return fmt.Errorf("%s: %w", change.Kv.Key, err)
			}
		}
	}
	return errors.New("the watch was closed")
}

func (r *Recorder) record(change *clientv3.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	key, revision := string(change.Kv.Key), change.Kv.ModRevision
	if revision != r.revision && revision != r.revision+1 {
		return fmt.Errorf("revision %d came next", revision)
	}
	r.revision = revision

	kind, cluster := r.classify(key)
	if kind == "" {
		return nil
	}
	e, known := r.stored[key]
	if !known && !change.IsCreate() {
		return errors.New("the object is older than the recording")
	}
	if change.Type == clientv3.EventTypeDelete {
		e.Gone = true
		delete(r.stored, key)
	} else {
		var err error
		if e, err = decode(kind, change.Kv.Value); err != nil {
			return err
		}
		e.Cluster = cluster
		r.stored[key] = e
	}
	e.Revision, e.Seen = revision, time.Now()
	r.events = append(r.events, e)
	r.byPod[e.Pod] = append(r.byPod[e.Pod], e)
	return nil
}

// classify reads a key, /CLUSTER/RESOURCE/NAMESPACE/NAME. The kind is empty if it is not recorded.
func (r *Recorder) classify(key string) (kind Kind, cluster string) {
	cluster, path, _ := strings.Cut(strings.TrimPrefix(key, "/"), "/")
	switch pod := strings.HasPrefix(path, "pods/"+r.namespace+"/"); {
	case pod && cluster == r.source:
		return Proxy, cluster
	case pod:
		return Copy, cluster
	case strings.HasPrefix(path, v1alpha1.GroupVersion.Group+"/podchaperons/"+r.namespace+"/"):
		return Chaperon, cluster
	default:
		return "", ""
	}
}

func decode(kind Kind, value []byte) (Event, error) {
	if kind == Chaperon {
		var chaperon struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ Source v1alpha1.SourcePod }
		}
		err := json.Unmarshal(value, &chaperon)
		return eventFor(kind, chaperon.Spec.Source.PodName, &chaperon.Metadata), err
	}
	var pod corev1.Pod
	err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), value, &pod)
	e := eventFor(kind, cmp.Or(pod.Annotations[v1alpha1.SourcePodAnnotation], pod.Name), &pod.ObjectMeta)
	e.Node, e.Gated, e.Phase = pod.Spec.NodeName, len(pod.Spec.SchedulingGates) > 0, pod.Status.Phase
	e.Disrupted = podstatus.IsTrue(&pod.Status, corev1.DisruptionTarget)
	return e, err
}

func eventFor(kind Kind, pod string, object *metav1.ObjectMeta) Event {
	return Event{Pod: pod, Kind: kind, Name: object.Name, UID: object.UID, Finalizers: object.Finalizers, Deleting: object.DeletionTimestamp != nil}
}
