package fleet

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// withSpot makes the first target a market at the spot price, whose stock the result switches, and the second on-demand.
func (w *world) withSpot(silent bool) (inStock *bool) {
	inStock = new(true)
	w.targets[0].sell(&market{inStock: func() bool { return *inStock }, silent: silent, price: spotPrice}, nodeTime)
	w.targets[1].sell(&market{inStock: always, price: onDemandPrice}, nodeTime)
	w.pass(2 * time.Second)
	return inStock
}

func TestASilentCloudCostsOnlyTheFirstPodItsTimeout(t *testing.T) {
	each(t, 2, func(w *world) {
		inStock := w.withSpot(true)
		startsWithin := func(limit time.Duration, in *target) {
			w.Helper()
			pod := w.source.submit(job{pods: 1})[0]
			if w.until(limit, "it starts", w.haveStarted(pod)); w.where[pod] != in.Name {
				w.Fatalf("it runs in %s", w.where[pod])
			}
			w.source.remove(pod)
			w.pass(unneededTime + time.Minute)
		}
		startsWithin(4*time.Minute, w.targets[0])
		*inStock = false
		startsWithin(20*time.Minute, w.targets[1])
		w.source.lead()
		startsWithin(4*time.Minute, w.targets[1])

		w.Log("Later it is tried again, for little more than its nodes used to take")
		w.pass(2 * time.Hour)
		startsWithin(9*time.Minute, w.targets[1])
		*inStock = true
		w.pass(4 * time.Hour)
		startsWithin(4*time.Minute, w.targets[0])
	})
}

// replicaSet keeps so many replicas.
type replicaSet struct {
	w    *world
	pods []string
	// made counts the pods that it has created.
	made int
	edit func(*corev1.Pod)
}

func (r *replicaSet) pass(d time.Duration) {
	for range d / time.Second {
		for i, name := range r.pods {
			if pod := r.w.source.pod(name); !isLive(pod) {
				pod = newReplica()
				r.edit(pod)
				r.pods[i], r.made = r.w.source.create(pod), r.made+1
			}
		}
		r.w.source.RecountBudgets()
		r.w.pass(time.Second)
	}
}

func (r *replicaSet) in(t *target) int {
	return len(slices.DeleteFunc(slices.Clone(t.running), func(d *delegate) bool { return placeholder.Is(d.Pod) }))
}

// overflow has some replicas run on-demand for longer than the policy's `after`, as spot has no stock.
func (w *world) overflow(count int, edit func(*corev1.Pod)) (_ *replicaSet, inStock *bool) {
	inStock = w.withSpot(false)
	*inStock = false
	apiserver.Create(w.source.Cluster, &v1alpha1.PlacementPolicy{ObjectMeta: inTeam("policy"), Spec: v1alpha1.PlacementPolicySpec{Rebalance: v1alpha1.Rebalance{Enabled: true}}})
	r := &replicaSet{w: w, pods: make([]string, count), edit: edit}
	if r.pass(time.Hour); r.made != count || r.in(w.targets[1]) != count {
		w.Fatalf("%d pods were made, and %d run on-demand", r.made, r.in(w.targets[1]))
	}
	return r, inStock
}

func TestReplicasMoveBackOneAtATimeThroughRestarts(t *testing.T) {
	each(t, 2, func(w *world) {
		r, inStock := w.overflow(6, func(*corev1.Pod) {})
		w.observe = func(apiserver.Change) {
			if running := r.in(w.targets[0]) + r.in(w.targets[1]); running < 5 {
				w.Fatalf("only %d replicas run", running)
			}
		}
		*inStock = true
		for range 20 {
			r.pass(time.Duration(1+w.rand.IntN(600)) * time.Second)
			w.source.lead()
		}
		if r.pass(2 * time.Hour); r.in(w.targets[0]) != 6 || r.made != 12 || len(w.targets[0].running) != 6 {
			w.Errorf("%d of %d pods on spot are replicas, after %d were made", r.in(w.targets[0]), len(w.targets[0].running), r.made)
		}
	})
}

func TestWhatMustStayIsNotMoved(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod){
		"do-not-disrupt": func(pod *corev1.Pod) { pod.Annotations["karpenter.sh/do-not-disrupt"] = "true" },
		"safe-to-evict":  func(pod *corev1.Pod) { pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false" },
		"no owner":       func(pod *corev1.Pod) { pod.OwnerReferences = nil },
		"a Job":          func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "Job" },
		"a group": func(pod *corev1.Pod) {
			pod.Labels[v1alpha1.GroupLabel], pod.Annotations[v1alpha1.GroupSizeAnnotation] = "group", "1"
		},
		"a volume": func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		},
		"a budget": func(pod *corev1.Pod) { pod.Labels["budget"] = "tight" },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 2, func(w *world) {
				apiserver.Create(w.source.Cluster, &corev1.PersistentVolumeClaim{ObjectMeta: inTeam("data")})
				apiserver.Create(w.source.Cluster, &policyv1.PodDisruptionBudget{ObjectMeta: inTeam("tight"), Spec: policyv1.PodDisruptionBudgetSpec{
					Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"budget": "tight"}}, MinAvailable: new(intstr.FromInt(1)),
				}})
				r, inStock := w.overflow(1, edit)
				*inStock = true
				if r.pass(45 * time.Minute); r.made != 1 || slices.ContainsFunc(slices.Collect(maps.Keys(w.candidacies)), func(pod string) bool { return strings.Contains(pod, "placeholder") }) {
					w.Errorf("%d pods were made, and these had candidates: %v", r.made, w.candidacies)
				}
			})
		})
	}
}

func TestAMoveThatFailsIsNotRepeated(t *testing.T) {
	each(t, 2, func(w *world) {
		// Its replacements cannot go where the placeholder can.
		var pinned bool
		r, inStock := w.overflow(3, func(pod *corev1.Pod) {
			if pinned {
				pod.Spec.NodeSelector = map[string]string{v1alpha1.TargetLabel: w.targets[1].Name}
			}
		})
		*inStock, pinned = true, true
		if r.pass(time.Hour); r.made != 4 || r.in(w.targets[1]) != 3 {
			w.Errorf("%d pods were made, and %d run", r.made, r.in(w.targets[1]))
		}
	})
}

func TestGPUHoursAndCostAreCounted(t *testing.T) {
	alone(t, 2, func(w *world) {
		total := func(name string) (sum float64) {
			for _, family := range must(ctrlmetrics.Registry.Gather()) {
				for _, series := range family.GetMetric() {
					if family.GetName() == name {
						sum += series.GetCounter().GetValue() + series.GetHistogram().GetSampleSum()
					}
				}
			}
			return sum
		}
		*w.withSpot(false) = false
		wanted := map[string][2]float64{"outrigger_gpu_hours_total": {1.99, 2.01}, "outrigger_cost_total": {5.97, 6.03}, "outrigger_gpu_wait_seconds": {2 * 240, 2 * 300}}
		before := map[string]float64{}
		for name := range wanted {
			before[name] = total(name)
		}
		w.source.submit(job{pods: 2, duration: time.Hour})
		w.pass(70 * time.Minute)
		for name, bounds := range wanted {
			if got := total(name) - before[name]; got < bounds[0] || got > bounds[1] {
				w.Errorf("%s has grown by %f, want %v", name, got, bounds)
			}
		}
	})
}
