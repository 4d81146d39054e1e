package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	scanInterval = 200 * time.Millisecond
	scanTimeout  = 10 * time.Second

	autoscalerComponent = "cluster-autoscaler"
	// repeatPause is the least time between two events of one reason on a pod.
	repeatPause      = 5 * time.Minute
	runningStatus    = "autoscalerStatus: Running\n"
	toBeDeletedTaint = "ToBeDeletedByClusterAutoscaler"
)

// scaler carries out the autoscaler's decisions. Only one goroutine uses it.
type scaler struct {
	cluster *Cluster
	nodes   corelisters.NodeLister
	pods    corelisters.PodLister

	// shown is the status that was last written.
	shown         string
	serial        int
	orders        []order
	backedOff     map[string]time.Time
	firstSeen     map[types.UID]time.Time
	unneededSince map[string]time.Time
	// told holds when each pod last got an event of each reason.
	told map[telling]time.Time
}

type telling struct {
	pod    types.UID
	reason string
}

// order is a node that the cloud has been asked for.
type order struct {
	node   *corev1.Node
	placed time.Time
}

// announce writes the status ConfigMap, by which `join` knows that a cluster can grow. It is there while the
// autoscaler is off too, as tests then add the nodes themselves.
func (a *Autoscaler) announce(ctx context.Context) error {
	return WaitFor(ctx, "the autoscaler's status", func(ctx context.Context) error {
		return client.IgnoreAlreadyExists(a.cluster.Client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: statusConfigMap.Namespace, Name: statusConfigMap.Name},
			Data:       map[string]string{"status": runningStatus},
		}))
	})
}

func (a *Autoscaler) run(ctx context.Context) {
	factory := informers.NewSharedInformerFactory(a.cluster.Clientset, 0)
	s := &scaler{
		cluster:   a.cluster,
		nodes:     factory.Core().V1().Nodes().Lister(),
		pods:      factory.Core().V1().Pods().Lister(),
		backedOff: map[string]time.Time{},
		told:      map[telling]time.Time{},
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		settings := a.currentSettings()
		s.showLimits(ctx, settings)
		if !settings.enabled {
			s.orders = nil
			clear(s.backedOff)
			return
		}
		// Both do nothing after the first time. An autoscaler that is never enabled watches nothing.
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())

		scanCtx, cancel := context.WithTimeout(ctx, scanTimeout)
		defer cancel()
		if err := s.scan(scanCtx, settings, time.Now()); err != nil && ctx.Err() == nil {
			a.cluster.lab.logf("%s: autoscaler: %v", a.cluster.Name, err)
		}
	}, scanInterval)
}

// showLimits lists the pools in the status ConfigMap, while the autoscaler is on.
func (s *scaler) showLimits(ctx context.Context, settings autoscalerSettings) {
	lines := []string{runningStatus}
	if settings.enabled {
		lines = append(lines, "nodeGroups:\n")
		for _, pool := range settings.pools {
			lines = append(lines, fmt.Sprintf("- {name: %q, health: {maxSize: %d}}\n", pool.Shape.Pool, pool.Max))
		}
	}
	status := strings.Join(lines, "")
	if status == cmp.Or(s.shown, runningStatus) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"data": {"status": %q}}`, status)
	_, err := s.cluster.Clientset.CoreV1().ConfigMaps(statusConfigMap.Namespace).Patch(ctx, statusConfigMap.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if client.IgnoreNotFound(err) == nil {
		s.shown = status
	}
}

func (s *scaler) scan(ctx context.Context, settings autoscalerSettings, now time.Time) error {
	if settings.stock == InStock {
		clear(s.backedOff)
	}
	if err := s.settleOrders(ctx, settings, now); err != nil {
		return err
	}
	in, err := s.observe(settings, now)
	if err != nil {
		return err
	}
	plan := decide(in)
	return errors.Join(
		s.placeOrders(ctx, plan.additions, now),
		s.reportRefusals(ctx, plan.refusals),
		s.removeIdleNodes(ctx, plan.unneeded, settings.idleTime, now),
	)
}

func (s *scaler) observe(settings autoscalerSettings, now time.Time) (in scaleInput, err error) {
	in = scaleInput{now: now, minPodAge: settings.minPodAge, region: s.cluster.Region, pools: settings.pools, backedOff: s.backedOff}
	if in.nodes, err = s.nodes.List(labels.Everything()); err != nil {
		return in, err
	}
	if in.pods, err = s.pods.List(labels.Everything()); err != nil {
		return in, err
	}
	for _, o := range s.orders {
		in.ordered = append(in.ordered, o.node)
	}
	in.firstSeen = make(map[types.UID]time.Time, len(in.pods))
	for _, pod := range in.pods {
		in.firstSeen[pod.UID] = cmp.Or(s.firstSeen[pod.UID], now)
	}
	s.firstSeen = in.firstSeen

	// A stable order makes successive scans pack alike.
	slices.SortFunc(in.nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(in.pods, func(a, b *corev1.Pod) int {
		return cmp.Or(in.firstSeen[a.UID].Compare(in.firstSeen[b.UID]), cmp.Compare(a.UID, b.UID))
	})
	return in, nil
}

func (s *scaler) placeOrders(ctx context.Context, additions []addition, now time.Time) error {
	var errs []error
	for _, add := range additions {
		s.serial++
		pool := add.pool.Shape.Pool
		node := add.pool.Shape.node(fmt.Sprintf("%s-%s-auto-%d", s.cluster.Name, pool, s.serial), s.cluster.Region)
		node.Annotations[autoscaledAnnotation] = "true"
		s.orders = append(s.orders, order{node: node, placed: now})

		message := fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", pool, add.size-1, add.size, add.pool.Max)
		status := fmt.Sprintf("Scale-up: setting group %s size to %d instead of %d (max: %d)", pool, add.size, add.size-1, add.pool.Max)
		errs = append(errs, s.record(ctx, statusConfigMap, corev1.EventTypeNormal, "ScaledUpGroup", status), s.tell(ctx, TriggeredScaleUp, message, add.pods...))
	}
	return errors.Join(errs...)
}

// settleOrders delivers or fails the orders that are due, oldest first.
func (s *scaler) settleOrders(ctx context.Context, settings autoscalerSettings, now time.Time) error {
	for len(s.orders) > 0 && settings.stock != NeverDelivers && now.Sub(s.orders[0].placed) >= settings.provisionDelay {
		o := s.orders[0]
		if settings.stock == OutOfStock {
			pool := o.node.Labels[PoolLabel]
			s.backedOff[pool] = now.Add(settings.backoff)
			message := fmt.Sprintf("Failed adding 1 nodes to group %s due to OutOfResource.RESOURCE_POOL_EXHAUSTED", pool)
			if err := s.record(ctx, statusConfigMap, corev1.EventTypeWarning, "ScaleUpFailed", message); err != nil {
				return err
			}
		} else if err := s.deliver(ctx, o.node); err != nil {
			return err
		}
		s.orders = s.orders[1:]
	}
	return nil
}

// deliver returns once the cache has the node, or the next scan would order it again.
func (s *scaler) deliver(ctx context.Context, node *corev1.Node) error {
	if err := s.cluster.createNode(ctx, node); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		cached, _ := s.nodes.Get(node.Name) // the only error is NotFound
		return cached != nil, nil
	})
}

func (s *scaler) reportRefusals(ctx context.Context, refusals []refusal) error {
	maps.DeleteFunc(s.told, func(_ telling, at time.Time) bool { return time.Since(at) >= repeatPause })
	var errs []error
	for _, r := range refusals {
		errs = append(errs, s.tell(ctx, NotTriggerScaleUp, "pod didn't trigger scale-up: "+r.reason, r.pod))
	}
	return errors.Join(errs...)
}

func (s *scaler) removeIdleNodes(ctx context.Context, unneeded []string, idleTime time.Duration, now time.Time) error {
	since := s.unneededSince
	s.unneededSince = map[string]time.Time{}
	var errs []error
	for _, name := range unneeded {
		s.unneededSince[name] = cmp.Or(since[name], now)
		if now.Sub(s.unneededSince[name]) >= idleTime {
			errs = append(errs, client.IgnoreNotFound(s.removeNode(ctx, name)))
		}
	}
	return errors.Join(errs...)
}

// removeNode taints the node and looks again, in case a pod has arrived that the cache lacks.
func (s *scaler) removeNode(ctx context.Context, name string) error {
	core := s.cluster.Clientset.CoreV1()
	if err := s.setToBeDeleted(ctx, name, true); err != nil {
		return err
	}
	pods, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return keepsNode(&pod) }) {
		return s.setToBeDeleted(ctx, name, false)
	}
	return core.Nodes().Delete(ctx, name, metav1.DeleteOptions{})
}

func (s *scaler) setToBeDeleted(ctx context.Context, name string, tainted bool) error {
	nodes := s.cluster.Clientset.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == toBeDeletedTaint })
		if tainted {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: toBeDeletedTaint, Effect: corev1.TaintEffectNoSchedule})
		}
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// tell writes an event on each pod that has not lately had one of that reason.
func (s *scaler) tell(ctx context.Context, reason, message string, pods ...*corev1.Pod) error {
	for _, pod := range pods {
		if _, lately := s.told[telling{pod.UID, reason}]; lately {
			continue
		}
		about := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		if err := s.record(ctx, about, corev1.EventTypeNormal, reason, message); err != nil {
			return err
		}
		s.told[telling{pod.UID, reason}] = time.Now()
	}
	return nil
}

var statusConfigMap = corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}

// record uses no recorder, which would drop or delay some events.
func (s *scaler) record(ctx context.Context, about corev1.ObjectReference, eventType, reason, message string) error {
	now := metav1.Now()
	_, err := s.cluster.Clientset.CoreV1().Events(about.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Name: util.GenerateEventName(about.Name, time.Now().UnixNano())},
		InvolvedObject:      about,
		Source:              corev1.EventSource{Component: autoscalerComponent},
		ReportingController: autoscalerComponent,
		Type:                eventType,
		Reason:              reason,
		Message:             message,
		Count:               1,
		FirstTimestamp:      now,
		LastTimestamp:       now,
	}, metav1.CreateOptions{})
	// A namespace that is going or gone takes no events.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Errorf("writing event %s on %s %s/%s: %w", reason, about.Kind, about.Namespace, about.Name, err)
	}
	return nil
}
