package follow

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/state"
)

// copiers bounds the concurrent requests for one pod, or one namespace.
const copiers = 4

// Outpost keeps the copies in one target during one session.
type Outpost struct {
	*Follower
	lifetime  context.Context
	session   *fleet.Session
	target    dynamic.Interface
	metadata  metadata.Interface
	clientset kubernetes.Interface
	// recall takes a waiting pod's candidate out of the target.
	recall func(*corev1.Pod)
	queue  *worker.Queue[string]
	locks  locks
	since  time.Time
	self   atomic.Pointer[copies.Publisher]

	mu    sync.Mutex
	sites map[string]*site
}

// terms are what the copies in a target depend on, besides their originals.
type terms struct {
	plainTerms
	excludedKeys []string
}

type plainTerms struct {
	allowPublishing, needsEntries, separate bool
	// These are the summary's.
	cloud                  string
	protects, privateNodes bool
}

func termsOf(state *fleet.State) terms {
	t := terms{excludedKeys: state.Spec.Follow.ExcludedKeys}
	t.allowPublishing, t.needsEntries, t.separate = ptr.Deref(state.Spec.Follow.AllowPublishing, true), state.NeedsEntries(), state.Separate()
	if summary := state.Summary; summary != nil {
		// An earlier agent does not say whether its nodes are public.
		t.cloud, t.protects, t.privateNodes = summary.Cloud, summary.Protects, summary.Protects && !summary.PublicNodes
	}
	return t
}

func (t terms) equal(other terms) bool {
	return t.plainTerms == other.plainTerms && slices.Equal(t.excludedKeys, other.excludedKeys)
}

func (o *Outpost) terms() terms {
	return termsOf(o.session.State())
}

// Open returns the outpost for a session, which lasts until ctx ends. It calls recall for a
// waiting pod that would start with an object that is not the one it asked for.
func (f *Follower) Open(ctx context.Context, session *fleet.Session, recall func(*corev1.Pod)) (*Outpost, error) {
	o := &Outpost{
		Follower: f, lifetime: ctx, session: session, recall: recall,
		queue: worker.NewQueue[string](""), since: time.Now(), sites: map[string]*site{},
	}
	var errs [3]error
	o.target, errs[0] = dynamic.NewForConfigAndClient(session.Connection())
	o.metadata, errs[1] = metadata.NewForConfigAndClient(session.Connection())
	o.clientset, errs[2] = kubernetes.NewForConfigAndClient(session.Connection())
	return o, errors.Join(errs[:]...)
}

// Run works until ctx ends. A self target has the originals, and needs no copies.
func (o *Outpost) Run(ctx context.Context) {
	if o.session.Member().Spec.Self {
		o.queue.ShutDown()
		return
	}
	o.Follower.mu.Lock()
	o.outposts[o.session.Node] = o
	o.Follower.mu.Unlock()
	defer func() {
		o.Follower.mu.Lock()
		defer o.Follower.mu.Unlock()
		delete(o.outposts, o.session.Node)
	}()

	for _, namespace := range publishingIn(o.session.State()) {
		o.Survey(namespace)
	}
	for _, namespace := range o.State.Namespaces() {
		o.queue.Add(namespace)
	}
	for _, service := range o.offered() {
		o.queue.Add(service.Namespace)
	}
	o.queue.Run(ctx, 2, func(ctx context.Context, namespace string) error {
		if !o.session.Member().Serves(namespace) {
			return nil // Only a forged claim leads here.
		}
		return o.sync(ctx, namespace)
	})
}

func publishingIn(state *fleet.State) []string {
	if state.Summary == nil {
		return nil
	}
	return state.Summary.PublishingNamespaces
}

func (o *Outpost) targetChanged(before, after *fleet.State) {
	if !slices.Equal(publishingIn(before), publishingIn(after)) {
		for namespace := range sets.New(publishingIn(after)...).Delete(publishingIn(before)...) {
			o.Survey(namespace)
		}
	}
	if !termsOf(before).equal(termsOf(after)) || before.Draining() != after.Draining() {
		for namespace := range o.allSites() {
			o.revisit(namespace)
		}
	}
}

func (o *Outpost) revisit(namespace string) {
	o.queue.AddAfter(namespace, gather)
}

// unaffected reports whether a pod has come or stays, with all that it needs in place and
// nothing to be told. A pass, which takes time for each pod of the namespace, would find no work.
func (o *Outpost) unaffected(before, after *state.Entry) (unaffected bool) {
	if !slices.Contains(nodesOf(after), o.session.Node) {
		return false
	}
	pod := after.Pod
	around, s := o.surroundingsIn(pod.Namespace), o.siteOf(pod.Namespace)
	needs := around.needs(pod)
	if s == nil || before != nil && !sets.New(needs...).HasAll(around.needs(before.Pod)...) ||
		around.protects(pod) || before != nil && around.protects(before.Pod) || len(around.exposed) > 0 {
		return false
	}
	s.edit(func() {
		// A pass that is under way may have missed the pod.
		unaffected = !s.passing && !slices.ContainsFunc(needs, func(ref copies.Ref) bool {
			r, known := s.records[ref]
			return !known || r.reason != "" || r.early || !r.recheckAt.IsZero()
		})
	})
	return unaffected
}

// Prepare puts what a pod needs into the target, and names the target's own objects that stand in
// for the source's. An error of type *copies.Refusal means that the pod should go elsewhere. It
// calls progress after each step, and notes in the chaperon which injections those objects displace.
func (o *Outpost) Prepare(ctx context.Context, pod *corev1.Pod, chaperon *v1alpha1.PodChaperon, progress func()) (standIns []string, err error) {
	if o.session.Member().Spec.Self {
		return nil, nil
	}
	around := o.surroundingsIn(pod.Namespace)
	needs := slices.DeleteFunc(around.needs(pod), func(ref copies.Ref) bool {
		return leadsToService(ref) || around.offers(ref) && !around.joinsMembers(ref, pod)
	})
	s, records := o.useSite(pod.Namespace), make([]record, len(needs))
	if err := o.prepareServing(ctx, s, around, pod); err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(copiers)
	for i, ref := range needs {
		group.Go(func() (err error) {
			if records[i], err = o.ensure(ctx, s, ref, use{pods: []*corev1.Pod{pod}, offering: true}); err == nil {
				progress()
			}
			if kinds[ref.Kind].accessory && !around.joinsMembers(ref, pod) {
				return nil // sync tries again.
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := o.prepareOffers(ctx, pod); err != nil {
		return nil, err
	}
	for i, ref := range needs {
		switch r := &records[i]; {
		case kinds[ref.Kind].accessory && (r.refusal == nil || !around.joinsMembers(ref, pod)):
		case r.refusal != nil:
			// The chaperon says which injection would get the target's own object, so that the agent replaces it or declines.
			user := soleUser(pod, ref, chaperon.Spec.Injections)
			if !r.standIn || user == "" || !o.session.State().Summary.ReplacesInjections {
				return nil, r.refusal
			}
			chaperon.Spec.DisplacedInjections = append(chaperon.Spec.DisplacedInjections, user)
			standIns = append(standIns, ref.String())
		case r.standIn && r.original == "" && copies.Early(pod, time.Now()):
			return nil, copies.ErrEarly
		case r.standIn:
			standIns = append(standIns, ref.String())
		}
	}
	return standIns, nil
}

// prepareServing refuses a pod that its clients could not reach in the target, or that would be less protected there.
func (o *Outpost) prepareServing(ctx context.Context, s *site, around *surroundings, pod *corev1.Pod) error {
	for _, service := range o.exposedBy(around, pod) {
		if err := o.vetEntry(ctx, s, service); err != nil {
			return err
		}
	}
	if !around.protects(pod) {
		return nil
	}
	p, err := o.protect(ctx, s, pod.Namespace, pod)
	if err == nil && p.refusals[pod] != nil {
		return p.refusals[pod]
	}
	return err
}
