package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const (
	// Of every batchInterval pods, the first batchSize are a batch of GPU pods. Two of those share a
	// new claim, and the two after them are a gang.
	batchInterval = 50
	batchSize     = 6
	// gpusPerNode is less than a batch needs, so that its pods compete.
	gpusPerNode    = "4"
	scaleUpTimeout = 3 * time.Second

	// Only the last target has a pod with this label. The others seem to have room for pods that
	// must run beside it, until their schedulers say no.
	anchorLabel = "anchor"
	// A policy gives the pods with this label a tier in each target, with a cap that they often reach.
	tieredLabel = "tiered"
)

// plannedPod is a pod, and what the suite will do to it.
type plannedPod struct {
	*corev1.Pod
	// batch is nil unless the pod needs a GPU, and interruption is nil if it may finish.
	batch        *batch
	interruption *interruption
	// partner is the pod with which it shares a claim or a gang, or "". The two must run in one target.
	partner string
}

type interruption struct {
	after   time.Duration
	options []client.DeleteOption
}

// batch is a few pods that need a node pool of their own, so that each batch needs a scale-up.
type batch struct {
	shape lab.Shape
	// stock is what each target's cloud has from the batch's arrival until the next one's.
	stock []lab.Stock
}

func planPods(f *fixture.Fixture, random *rand.Rand, count int) []plannedPod {
	pods := make([]plannedPod, count)
	rare := f.AdmittedOnlyIn(f.Targets[len(f.Targets)-1])
	var current *batch
	for i := range pods {
		if i%batchInterval == 0 {
			current = planBatch(random, i/batchInterval, len(f.Targets))
		}
		p := &pods[i]
		p.Pod = f.Pod("", fixture.RunsOnce, fixture.Needs(corev1.ResourceCPU, "100m"),
			fixture.Annotated(lab.RunForAnnotation, between(random, 100*time.Millisecond, 2*time.Second).Round(time.Millisecond).String()))

		kind := "plain"
		switch percent := random.IntN(100); {
		case i%batchInterval < batchSize:
			kind, p.batch = "gpu", current
			current.enlist(p.Pod)
		case i%batchInterval < batchSize+2:
			kind = "gang"
			fixture.Labelled(podgroup.Label, current.shape.Pool)(p.Pod)
		case percent < 5:
			kind = "refused"
			rare(p.Pod)
		case percent < 10:
			kind = "anchored"
			p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{anchorLabel: "true"}},
				Namespaces:    []string{metav1.NamespaceDefault},
				TopologyKey:   corev1.LabelTopologyRegion,
			}}}}
		case percent < 25:
			kind = "tiered"
			fixture.Labelled(tieredLabel, "true")(p.Pod)
		}
		if random.IntN(4) == 0 {
			p.Spec.PriorityClassName = f.Namespace
		}
		p.Name = fmt.Sprintf("%s-%d", kind, i)

		switch place := i % batchInterval; {
		case place < 2:
			fixture.Mounts(current.shape.Pool)(p.Pod)
			p.partner = fmt.Sprintf("%s-%d", kind, i^1)
		case kind == "gang":
			// A gang's pods have one priority, and none starts if the other is deleted.
			p.partner, p.Spec.PriorityClassName = fmt.Sprintf("%s-%d", kind, i^1), ""
			continue
		}

		if random.IntN(100) < 15 {
			// The short range falls within the protocol's first steps.
			p.interruption = &interruption{after: between(random, 0, oneOf(random, 200*time.Millisecond, 4*time.Second))}
			if random.IntN(2) == 0 {
				p.interruption.options = []client.DeleteOption{client.GracePeriodSeconds(0)}
			}
		}
	}
	return pods
}

func planBatch(random *rand.Rand, serial, targets int) *batch {
	b := &batch{shape: lab.GPU.With(lab.ResourceGPU, gpusPerNode), stock: make([]lab.Stock, targets)}
	b.shape.Pool = fmt.Sprintf("gpu-%d", serial)
	b.shape.Taints = []corev1.Taint{{Key: string(lab.ResourceGPU), Effect: corev1.TaintEffectNoSchedule}}
	for i := range b.stock {
		b.stock[i] = oneOf(random, lab.InStock, lab.OutOfStock, lab.NeverDelivers)
	}
	b.stock[random.IntN(targets)] = lab.InStock
	return b
}

func (b *batch) enlist(pod *corev1.Pod) {
	fixture.Needs(lab.ResourceGPU, "1")(pod)
	pod.Spec.NodeSelector = map[string]string{lab.PoolLabel: b.shape.Pool}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: string(lab.ResourceGPU), Operator: corev1.TolerationOpExists}}
}

// prepareTargets gives the clusters what the planned pods need.
func prepareTargets(f *fixture.Fixture, pods []plannedPod) {
	var pools []lab.Pool
	for i := 0; i < len(pods); i += batchInterval {
		pools = append(pools, lab.Pool{Shape: pods[i].batch.shape, Max: 1})
	}
	for _, target := range f.Targets {
		target.Autoscaler.SetPools(pools...)
		target.Autoscaler.SetMinPodAge(200 * time.Millisecond)
		target.Autoscaler.SetProvisionDelay(time.Second)
		target.Autoscaler.SetBackoff(scaleUpTimeout)
		// A scheduler that was frozen could bind a pod to a node that has been removed, which
		// would fail the pod. So the suite removes a batch's nodes itself, when the batch is over.
		target.Autoscaler.SetIdleTime(24 * time.Hour)
		f.EditTarget(target, func(object *v1alpha1.ClusterTarget) {
			object.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: scaleUpTimeout}
		})
	}

	preparePairs(f, pools)

	policy := &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("tiers"), Spec: v1alpha1.PlacementPolicySpec{
		Strategy: v1alpha1.StrategyRequired, PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{tieredLabel: "true"}},
	}}
	for _, target := range f.Targets {
		policy.Spec.Tiers = append(policy.Spec.Tiers, v1alpha1.Tier{
			Name: target.Name, MaxPods: new(int32(2)), TargetSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.TargetLabel: target.Name}},
		})
	}
	f.Create(f.Source, policy)
	for _, cluster := range f.Clusters() {
		// A victim of preemption would fail, which only the pods that the suite interrupts may.
		f.CreateForNow(cluster, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Value: 10, PreemptionPolicy: new(corev1.PreemptNever)})
		f.Eventually("admission knows the class", func() error {
			return cluster.Client.Create(f.Ctx, f.Pod("trial", f.Spec("priorityClassName: "+f.Namespace)), client.DryRunAll)
		})
	}

	last := f.Targets[len(f.Targets)-1]
	anchor := f.Pod("anchor", fixture.NotElected, fixture.Labelled(anchorLabel, "true"))
	anchor.Namespace = metav1.NamespaceDefault
	f.Create(last, anchor)
	f.Await(last, anchor, "is bound", func() error { return fixture.Want(anchor.Spec.NodeName != "", "it is not") })
}
