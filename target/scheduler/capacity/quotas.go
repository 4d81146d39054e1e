package capacity

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/resources"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// CRD is that of the quotas.
var CRD = optional.CRD[elasticquota.ElasticQuota]{
	Resource:  elasticquota.Resource,
	IfMissing: Name + " holds no pod back until the chart is installed with elasticQuotaCRD=true",
	Parse:     elasticquota.Read,
}

// Gangs is what the plugin needs to know of Coscheduling.
type Gangs interface {
	UnitOf(*corev1.Pod) preemption.Unit
	ClusterChanged()
}

// Quotas is what the plugin knows, shared by all profiles.
type Quotas struct {
	objects      *optional.Cache[elasticquota.ElasticQuota]
	cluster      informers.SharedInformerFactory
	gangs        Gangs
	reservations *preemption.Reservations
	// preemptors holds those of the profiles that have the plugin, by scheduler name.
	preemptors map[string]*preemption.Preemptor
	queue      fwk.PodActivator
	// cannotReclaim holds the UIDs of the pods whose last trial failed only on their quota.
	cannotReclaim *utilcache.Expiring
	counted       chan struct{}
	// toReview has one key, for all the waiting pods. toPublish holds namespaces.
	toReview  *worker.Queue[struct{}]
	toPublish *worker.Queue[string]
	writes    flowcontrol.RateLimiter

	mu sync.Mutex
	// rules are nil when a quota has changed since they were made.
	rules    *elasticquota.Rules
	ledger   *ledger
	waiting  map[types.UID]*waitingPod
	arrivals uint64
	// roomSeen is when room last came that a pod which is held could use.
	roomSeen time.Time
	// nodes are those of the last scheduling cycle, and nodeSeen is when one was last seen to come or become usable.
	nodes    []*corev1.Node
	nodeSeen time.Time
	// keptOut are the pods that Filter has turned away, which are woken once roomChanged is set.
	keptOut     map[types.UID]*corev1.Pod
	roomChanged bool
}

// NewQuotas returns the plugin's state.
func NewQuotas(objects *optional.Cache[elasticquota.ElasticQuota], cluster informers.SharedInformerFactory, gangs Gangs, reservations *preemption.Reservations) *Quotas {
	q := &Quotas{
		objects: objects, cluster: cluster, gangs: gangs, reservations: reservations, preemptors: map[string]*preemption.Preemptor{}, counted: make(chan struct{}),
		toReview: worker.NewQueue[struct{}]("quota reviews"), toPublish: worker.NewQueue[string]("quota statuses"),
		writes: flowcontrol.NewTokenBucketRateLimiter(writesPerSecond, writesAtOnce), ledger: newLedger(), waiting: map[types.UID]*waitingPod{},
		keptOut: map[types.UID]*corev1.Pod{}, cannotReclaim: utilcache.NewExpiring(),
	}
	objects.Observe(q.quotaChanged)
	reservations.OnChange(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.roomChanged = true
		q.reviewSoon()
	})
	return q
}

// Rules implements preemption.Quotas.
func (q *Quotas) Rules() elasticquota.Rules {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.currentRules()
}

func (q *Quotas) currentRules() elasticquota.Rules {
	if q.rules == nil {
		q.rules = new(elasticquota.RulesOf(q.objects.List()))
	}
	return *q.rules
}

// Guarantees implements preemption.Quotas.
func (q *Quotas) Guarantees(unit preemption.Unit) bool {
	pod := unit.Pods[0]
	shares, kept := sharesOf(unit), q.reservations.Against(pod.UID, pod.Namespace, unit.Priority())
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.currentRules().Guarantees(q.usageWith(kept), pod.Namespace, q.ledger.uncounted(shares))
}

// sharesOf returns the pods that must be admitted together.
func sharesOf(unit preemption.Unit) []share {
	var shares []share
	for _, pod := range slices.Concat(unit.Reserved, unit.Pods[:min(unit.Needed, len(unit.Pods))]) {
		shares = append(shares, share{pod.UID, resources.RequestsOf(pod)})
	}
	return shares
}

// usageWith returns the usage once some pods that have preempted have come. It must not be changed.
func (q *Quotas) usageWith(kept []preemption.Place) elasticquota.Usage {
	if len(kept) == 0 {
		return q.ledger.used
	}
	usage := q.ledger.used.Clone()
	for _, place := range kept {
		usage.Add(place.Pod.Namespace, q.ledger.uncounted([]share{{place.Pod.UID, place.Requests}}))
	}
	return usage
}

// excesses returns what keeps a pod from a node now. One that has preempted has counted the others' room already.
func (q *Quotas) excesses(pod *corev1.Pod, priority int32, shares []share) []elasticquota.Excess {
	var kept []preemption.Place
	if q.reservations.NodeOf(pod.UID) == "" {
		kept = q.reservations.Against(pod.UID, pod.Namespace, priority)
	}
	return q.currentRules().Excesses(q.usageWith(kept), pod.Namespace, q.ledger.uncounted(shares))
}

// Settled is closed once every bound pod has been counted.
func (q *Quotas) Settled() <-chan struct{} { return q.counted }

// Start follows the pods, and keeps the quotas' statuses, until ctx ends. The informers must have synced.
func (q *Quotas) Start(ctx context.Context) error {
	handler, err := q.cluster.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { q.podSeen(obj.(*corev1.Pod)) },
		UpdateFunc: func(oldObj, newObj any) {
			before, after := oldObj.(*corev1.Pod), newObj.(*corev1.Pod)
			if before.UID != after.UID {
				q.podGone(before)
			}
			q.podSeen(after)
		},
		// The scheduler's informer shows a pod that ends as deleted.
		DeleteFunc: func(obj any) {
			if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = unknown.Obj
			}
			q.podGone(obj.(*corev1.Pod))
		},
	})
	if err != nil || !cache.WaitFor(ctx, "", handler.HasSyncedChecker()) {
		return err
	}
	close(q.counted)
	go q.toReview.Run(ctx, 1, q.review)
	q.toPublish.Run(ctx, 1, q.publish)
	return nil
}

func (q *Quotas) podSeen(pod *corev1.Pod) {
	switch {
	case pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil:
		q.change(pod, func() bool { return true })
	case pod.Spec.NodeName != "" && !q.isVirtual(pod.Spec.NodeName):
		requests := resources.RequestsOf(pod)
		q.change(pod, func() bool {
			return q.ledger.set(pod.UID, charge{pod.Namespace, requests, true, corev1helpers.PodPriority(pod)})
		})
	}
}

func (q *Quotas) podGone(pod *corev1.Pod) {
	q.change(pod, func() bool {
		q.ledger.remove(pod.UID)
		return true
	})
}

// change edits the ledger for a pod that waits no longer. The edit reports whether it did anything.
func (q *Quotas) change(pod *corev1.Pod, edit func() bool) {
	q.mu.Lock()
	delete(q.waiting, pod.UID)
	matters := edit() && q.currentRules().Has(pod.Namespace)
	q.mu.Unlock()
	if matters {
		q.reviewSoon()
		q.toPublish.AddAfter(pod.Namespace, publishDelay)
	}
}

// isVirtual reports whether the pods on a node run in another cluster. A virtual node can go before they do.
func (q *Quotas) isVirtual(name string) bool {
	node, err := q.cluster.Core().V1().Nodes().Lister().Get(name)
	if err != nil {
		return strings.HasPrefix(name, names.VirtualNodePrefix)
	}
	return node.Labels[names.NodeTypeLabel] == names.NodeTypeVirtual
}

func (q *Quotas) quotaChanged(before, after *elasticquota.ElasticQuota) {
	if after != nil {
		q.toPublish.AddAfter(after.Namespace, publishDelay)
	}
	if before != nil && after != nil && before.UID == after.UID && equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return
	}
	q.mu.Lock()
	q.rules = nil
	q.mu.Unlock()
	q.reviewSoon()
	q.gangs.ClusterChanged()
}
