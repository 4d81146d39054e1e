package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/test/lab"
)

const batchLabel = "batch"

// route is where pods are created. Several clusters take turns.
type route struct {
	clusters []*lab.Cluster
	elected  bool
	// gpu pods ask for one. So do unplaceable pods, when no cluster has or can add any.
	gpu, unplaceable bool
	// onlyIn, if set, is the one target that elected pods may use.
	onlyIn *lab.Cluster
	// spread asks for as many pods in each target as in the others.
	spread bool
	// namespace, if set, replaces the usual one, and shape edits each pod.
	namespace string
	shape     func(*corev1.Pod)
}

// batch is some pods that are created by one route, and watched there.
type batch struct {
	*rig
	route
	id    string
	stop  context.CancelFunc
	count int
	// arrivals has the time at which each pod was first seen Running or, if it is
	// unplaceable, told why it waits.
	arrivals chan time.Time

	mu        sync.Mutex
	arrived   map[string]bool
	lastBound time.Time
}

// newBatch returns once its watches are open.
func (r *rig) newBatch(ctx context.Context, way route, count int) (*batch, error) {
	way.namespace = cmp.Or(way.namespace, namespace)
	b := &batch{rig: r, route: way, id: rand.String(8), count: count, arrivals: make(chan time.Time, count), arrived: map[string]bool{}}
	ctx, b.stop = context.WithCancel(ctx)
	for _, cluster := range way.clusters {
		informer := informers.NewSharedInformerFactoryWithOptions(r.clients[cluster], 0, informers.WithNamespace(way.namespace),
			informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = batchLabel + "=" + b.id }),
		).Core().V1().Pods().Informer()
		registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { b.seen(&corev1.Pod{}, obj.(*corev1.Pod)) },
			UpdateFunc: func(before, after any) { b.seen(before.(*corev1.Pod), after.(*corev1.Pod)) },
		})
		if err != nil {
			return nil, err
		}
		go informer.RunWithContext(ctx)
		if !cache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
			return nil, ctx.Err()
		}
	}
	return b, nil
}

func (b *batch) seen(before, pod *corev1.Pod) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if before.Spec.NodeName != pod.Spec.NodeName {
		b.lastBound = now
	}
	if !b.arrived[pod.Name] && (pod.Status.Phase == corev1.PodRunning || b.unplaceable && protocol.Awaits(&pod.Status) != "") {
		b.arrived[pod.Name] = true
		b.arrivals <- now
	}
}

func newPod(milliCPU, mebibytes int64) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/app:1", Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(mebibytes<<20, resource.BinarySI),
		},
	}}}}}
}

func (b *batch) submit(ctx context.Context, i int) error {
	pod := newPod(100, 128)
	pod.Name, pod.Labels = fmt.Sprint(b.id, "-", i), map[string]string{batchLabel: b.id}
	if b.elected {
		pod.Annotations = map[string]string{v1alpha1.ElectAnnotation: ""}
	}
	if b.onlyIn != nil {
		pod.Annotations[v1alpha1.TargetConstraintsAnnotation] = fmt.Sprintf("nodeSelector: {%s: %s}", v1alpha1.TargetLabel, b.onlyIn.Name)
	}
	if b.spread {
		pod.Annotations[v1alpha1.TargetConstraintsAnnotation] = fmt.Sprintf(
			"topologySpreadConstraints: [{topologyKey: %s, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {%s: %q}}}]", v1alpha1.TargetLabel, batchLabel, b.id)
	}
	if b.gpu || b.unplaceable {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{lab.ResourceGPU: resource.MustParse("1")}
	}
	if b.shape != nil {
		b.shape(pod)
	}
	_, err := b.clients[b.clusters[i%len(b.clusters)]].CoreV1().Pods(b.namespace).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

func (b *batch) nextArrival(ctx context.Context) (time.Time, error) {
	select {
	case at := <-b.arrivals:
		return at, nil
	case <-time.After(patience):
		return time.Time{}, fmt.Errorf("no pod with the label %s=%s has arrived in %s", batchLabel, b.id, patience)
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
}

// timeOne creates a pod, and returns how many milliseconds it took to arrive.
func (b *batch) timeOne(ctx context.Context, i int) (float64, error) {
	began := time.Now()
	if err := b.submit(ctx, i); err != nil {
		return 0, err
	}
	at, err := b.nextArrival(ctx)
	return milliseconds(at.Sub(began)), err
}

// oneByOne creates each pod when the last is Running, and returns how many milliseconds each took.
func (r *rig) oneByOne(ctx context.Context, way route, count int) (series, error) {
	b, err := r.newBatch(ctx, way, count)
	if err != nil {
		return nil, err
	}
	defer b.stop()
	var took series
	for i := range count {
		one, err := b.timeOne(ctx, i)
		if err != nil {
			return nil, err
		}
		took = append(took, one)
	}
	return took, nil
}

// burst is what came of creating many pods at once.
type burst struct {
	pods int
	// bound and arrived are how long it took until all were.
	bound, arrived time.Duration
	cpu            cpuTimes
}

func (b burst) rate() float64 { return float64(b.pods) / b.arrived.Seconds() }

// perPod returns milliseconds.
func (b burst) perPod(total time.Duration) float64 { return milliseconds(total) / float64(b.pods) }

func (r *rig) allAtOnce(ctx context.Context, way route, count int) (burst, error) {
	b, err := r.newBatch(ctx, way, count)
	if err != nil {
		return burst{}, err
	}
	defer b.stop()
	result := burst{pods: count}
	result.cpu, err = r.cpuDuring(func() error {
		began := time.Now()
		if err := inParallel(ctx, count, b.submit); err != nil {
			return err
		}
		for range count {
			at, err := b.nextArrival(ctx)
			if err != nil {
				return err
			}
			result.arrived = at.Sub(began)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		result.bound = b.lastBound.Sub(began)
		return nil
	})
	return result, err
}
