package volume

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// A source may not watch a target's claims, so a copy that is yet to be bound or to grow is
// looked at, at intervals between these.
const shortestPoll, longestPoll = 250 * time.Millisecond, 30 * time.Second

// Remote keeps the claims' copies in one target during one session.
type Remote struct {
	*Keeper
	session *fleet.Session
	target  kubernetes.Interface
	work    *worker.Queue[cache.ObjectName]
	polls   workqueue.TypedRateLimiter[cache.ObjectName]
	// refused has the name of each claim whose last step an API server refused.
	refused sync.Map
}

// Open returns the Remote for a session.
func (k *Keeper) Open(session *fleet.Session) (*Remote, error) {
	target, err := kubernetes.NewForConfigAndClient(session.Connection())
	return &Remote{
		Keeper: k, session: session, target: target, work: worker.NewQueue[cache.ObjectName](""),
		polls: workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](shortestPoll, longestPoll),
	}, err
}

// Run works until ctx ends. A self target uses the claims themselves.
func (r *Remote) Run(ctx context.Context) {
	if r.session.Member().Spec.Self {
		r.work.ShutDown()
		return
	}
	r.mu.Lock()
	r.remotes[r.session.Node] = r
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.remotes, r.session.Node)
	}()

	claims, _ := r.claims.List(labels.Everything()) // Listing a cache cannot fail.
	for _, claim := range claims {
		if tie.Node(claim) == r.session.Node || r.lists(claim) {
			r.work.Add(cache.MetaObjectToName(claim))
		}
	}
	r.work.Run(ctx, 2, func(ctx context.Context, name cache.ObjectName) error {
		again, err := r.sync(ctx, name)
		if apierror.IsRefusal(err) {
			r.refused.Store(name, nil)
		} else {
			r.refused.Delete(name)
		}
		if again || apierror.IsRefusal(err) || apierrors.IsConflict(err) {
			r.work.AddAfter(name, r.polls.When(name))
			return nil
		}
		r.polls.Forget(name)
		return err
	})
}

// sync takes a claim one step further, and reports whether it waits for its copy.
func (r *Remote) sync(ctx context.Context, name cache.ObjectName) (again bool, err error) {
	claim, _ := r.claims.PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if claim == nil || !r.session.Member().Serves(name.Namespace) {
		return false, nil
	}
	if r.lists(claim) {
		claim, there, err := r.read(ctx, name)
		if err != nil || claim == nil || !r.lists(claim) {
			return false, err
		}
		if tie.Of(claim) == nil || tie.Node(claim) != r.session.Node {
			return r.syncOwnCopy(ctx, claim, there)
		}
		return false, r.unlist(ctx, claim) // It has been tied to this copy since.
	}
	if tie.Node(claim) != r.session.Node || settled(claim) {
		return false, nil
	}
	if p := tie.ProvisionalOf(claim); p != nil && !p.Undoing && len(p.Released) == 0 && claim.DeletionTimestamp == nil && !r.isLeft(claim) {
		return true, nil // Its pods wait in line, perhaps for days, and that should cost no request.
	}
	claim, there, err := r.read(ctx, name)
	switch {
	case err != nil, claim == nil, tie.Node(claim) != r.session.Node:
		return false, err
	case reclaimable(claim) && len(tie.Copies(claim)) > 0:
		return false, nil // The last of those to go brings an event.
	case reclaimable(claim):
		return false, r.reclaim(ctx, claim, there)
	case tie.ProvisionalOf(claim) != nil:
		// No stand-in is made yet, as that names the target for good.
		return true, r.settle(ctx, claim, there)
	}
	usable := there != nil && !tie.Shared(claim) && Barred(claim, r.session.State()) == "" && judge(claim, there, r.sourceID(), r.session.Node) == nil
	if !usable {
		return false, nil // The next pod makes the copy, or says what is wrong.
	}
	if claim, err = r.tie(ctx, claim, there); err != nil {
		return false, err
	}
	if there, err = r.mark(ctx, there, func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, tie.Unused) }); err != nil {
		return false, err
	}
	if there.Status.Phase != corev1.ClaimBound {
		return true, nil
	}
	return r.mirror(ctx, claim, there)
}

// settled reports whether a claim needs no look at its copy.
func settled(claim *corev1.PersistentVolumeClaim) bool {
	return claim.DeletionTimestamp == nil && HasStandIn(claim) && claim.Status.Phase == corev1.ClaimBound && !growing(claim) && slices.Contains(claim.Finalizers, tie.Finalizer)
}

// read returns the live claims of a name in the source and in the target. Either may be nil.
func (r *Remote) read(ctx context.Context, name cache.ObjectName) (claim, there *corev1.PersistentVolumeClaim, err error) {
	claim, err = orNil(r.Client.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}))
	if err == nil && !r.session.Member().Spec.Self {
		there, err = orNil(r.target.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}))
	}
	return claim, there, err
}

// reclaim deletes a claim's copy, if that goes with it, and lets the claim go.
func (r *Remote) reclaim(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) error {
	if there != nil && goesWith(claim, there, r.sourceID()) {
		retained, err := r.retained(ctx, claim)
		if err == nil && !retained {
			err = r.deleteCopy(ctx, there)
		}
		if err != nil {
			return err
		}
	}
	return r.release(ctx, claim)
}

func (r *Remote) deleteCopy(ctx context.Context, there *corev1.PersistentVolumeClaim) error {
	// The version, because another source may be taking it over.
	exactly := &metav1.Preconditions{UID: &there.UID, ResourceVersion: &there.ResourceVersion}
	return client.IgnoreNotFound(r.target.CoreV1().PersistentVolumeClaims(there.Namespace).Delete(ctx, there.Name, metav1.DeleteOptions{Preconditions: exactly}))
}

// retained reports whether the claim's class says Retain, or its volume was edited to.
func (k *Keeper) retained(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	class, classErr := k.classOf(ctx, claim)
	standIn, standInErr := k.standInOf(ctx, claim)
	retained := policyOf(class) == corev1.PersistentVolumeReclaimRetain || standIn != nil && standIn.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	return retained, errors.Join(classErr, standInErr)
}

func (r *Remote) sourceID() string {
	return r.session.Labels[v1alpha1.SourceIDLabel]
}
