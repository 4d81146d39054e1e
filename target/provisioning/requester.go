package provisioning

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
)

const (
	// Poll is how often a request is read. Few clusters serve them, so they are not watched.
	Poll = 2 * time.Second
	// GatheringPoll is how often it is looked whether all pods of a request have reached the cache.
	GatheringPoll = 200 * time.Millisecond
	// unservedFor is how long a cluster is believed to have no use for requests, and ignoredFor that after it has ignored one.
	unservedFor, ignoredFor = time.Minute, 30 * time.Minute
)

// Requester makes, reads and deletes requests. All pods of one share each read.
type Requester struct {
	client client.Client
	live   client.Reader

	requests keymutex.KeyMutex
	answers  *utilcache.Expiring
	// unservedUntil is how long no request is read, and ignoredUntil how long none is made, in Unix time.
	unservedUntil, ignoredUntil atomic.Int64
}

// New returns a Requester that reads without a cache.
func New(writer client.Client, live client.Reader) *Requester {
	return &Requester{client: writer, live: live, requests: keymutex.NewHashed(32), answers: utilcache.NewExpiring()}
}

// Ask returns what a pod that is released, and still held, is to do. It calls members only if there is no request yet. That
// returns the pods of the request, nil while some are missing, and false once any has gone ahead.
func (r *Requester) Ask(ctx context.Context, name types.NamespacedName, members func() (pods []*corev1.Pod, held bool)) (Answer, error) {
	defer r.lock(name)()
	if answer, fresh := r.answers.Get(name); fresh {
		return answer.(Answer), nil
	}
	if time.Now().Unix() < r.unservedUntil.Load() {
		return Answer{}, nil
	}
	answer, err := r.pursue(ctx, name, members)
	switch {
	case err != nil:
	case answer.Gathering:
		r.answers.Set(name, answer, GatheringPoll)
	default:
		r.answers.Set(name, answer, Poll)
	}
	return answer, err
}

func (r *Requester) lock(name types.NamespacedName) (unlock func()) {
	r.requests.LockKey(name.String())
	return func() { _ = r.requests.UnlockKey(name.String()) } // It never fails.
}

// pursue lets pods go ahead where no request can be had. A request saves money, and a pod must run without one too.
func (r *Requester) pursue(ctx context.Context, name types.NamespacedName, members func() ([]*corev1.Pod, bool)) (Answer, error) {
	object := empty(name)
	err := r.live.Get(ctx, name, object)
	switch {
	case meta.IsNoMatchError(err), apierrors.IsForbidden(err):
		r.unservedUntil.Store(time.Now().Add(unservedFor).Unix())
		return Answer{}, nil
	case apierrors.IsNotFound(err) && time.Now().Unix() < r.ignoredUntil.Load():
		return Answer{}, nil
	case apierrors.IsNotFound(err):
		pods, held := members()
		if !held || pods == nil {
			return Answer{Gathering: held}, nil
		}
		if object, err = r.create(ctx, name.Name, pods); apierror.IsRefusal(err) {
			return Answer{}, nil
		} else if object == nil {
			return Answer{}, err
		}
	}
	stored := &request{}
	if err := cmp.Or(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, stored)); err != nil {
		return Answer{}, err
	}
	answer, outcome := answerTo(stored, time.Now())
	if outcome == ignored {
		r.ignoredUntil.Store(time.Now().Add(ignoredFor).Unix())
	}
	if outcome != keep {
		err = client.IgnoreNotFound(r.client.Delete(ctx, object))
	}
	return answer, err
}

// create returns nil for pods that no request can describe.
func (r *Requester) create(ctx context.Context, name string, pods []*corev1.Pod) (*unstructured.Unstructured, error) {
	wanted, templates := requestFor(name, pods)
	if wanted == nil {
		return nil, nil
	}
	for _, template := range templates {
		if err := r.client.Create(ctx, template); client.IgnoreAlreadyExists(err) != nil {
			return nil, err
		}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{Object: content}
	return object, r.client.Create(ctx, object)
}

// Cancel deletes a request whose group is leaving, or the autoscaler would still buy its nodes.
func (r *Requester) Cancel(ctx context.Context, name types.NamespacedName) error {
	defer r.lock(name)()
	r.answers.Delete(name)
	if err := r.client.Delete(ctx, empty(name)); !meta.IsNoMatchError(err) && !apierror.IsRefusal(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

func empty(name types.NamespacedName) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(name.Namespace)
	object.SetName(name.Name)
	return object
}
