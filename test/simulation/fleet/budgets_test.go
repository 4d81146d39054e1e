package fleet

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/eviction"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// service stands in for a Deployment and the disruption controllers. Its budget lets one replica be down.
type service struct {
	w *world
	// pods has one for each replica, which may have ended.
	pods      []string
	evictions sync.WaitGroup
}

func (w *world) serve(replicas int) *service {
	s := &service{w: w, pods: make([]string, replicas)}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	apiserver.Create(w.source.Cluster, &policyv1.PodDisruptionBudget{ObjectMeta: inTeam("web"), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: selector, MinAvailable: new(intstr.FromInt(replicas - 1)),
	}})
	for _, t := range w.targets {
		t.addNodes(1)
	}
	w.pass(5 * time.Second)
	w.Cleanup(s.evictions.Wait)
	w.until(time.Minute, "all replicas run", func() bool { return s.tend() == replicas })
	return s
}

// tend replaces the replicas that have ended, recounts the budgets, and returns how many delegates run.
func (s *service) tend() (running int) {
	for i, name := range s.pods {
		if !isLive(s.w.source.pod(name)) {
			pod := job{only: s.w.targets[i%len(s.w.targets)].Name}.template()
			pod.Labels = map[string]string{"app": "web"}
			s.pods[i] = s.w.source.create(pod)
		}
	}
	s.w.source.RecountBudgets()
	for _, t := range s.w.targets {
		t.RecountBudgets()
		running += len(t.running)
	}
	return running
}

func (s *service) pass(d time.Duration) {
	for range d / time.Second {
		s.tend()
		s.w.pass(time.Second)
	}
}

// evictIn begins to evict each delegate of a target, as a drain does. The webhook is the real one, and is gone with the agent.
func (s *service) evictIn(t *target, agentRuns bool) {
	live := must(client.NewWithWatch(&rest.Config{Host: "https://" + t.Name, QPS: -1, WrapTransport: s.w.connect}, client.Options{Scheme: apiserver.Scheme}))
	for _, d := range t.running {
		pod, _ := apiserver.Get(t.Cluster, d.Pod)
		// The chart's policy.
		if !agentRuns && metav1.HasLabel(pod.ObjectMeta, v1alpha1.BudgetLabel) {
			continue
		}
		s.evictions.Go(func() {
			if !agentRuns || (&eviction.Gate{Client: live}).Admit(context.Background(), client.ObjectKeyFromObject(pod), metav1.DeleteOptions{}) == nil {
				_ = live.SubResource("eviction").Create(context.Background(), &corev1.Pod{ObjectMeta: inTeam(pod.Name)}, &policyv1.Eviction{}) // A drain tries again.
			}
		})
	}
}

func TestBudgetHoldsUnderEvictionsInEveryTarget(t *testing.T) {
	each(t, 3, func(w *world) {
		const replicas = 6
		s := w.serve(replicas)
		w.observe = func(apiserver.Change) {
			if running := len(slices.Concat(w.targets[0].running, w.targets[1].running, w.targets[2].running)); running < replicas-1 {
				w.Fatalf("only %d of %d replicas run", running, replicas)
			}
		}
		for range 60 {
			var down *target
			switch victim := w.targets[w.rand.IntN(len(w.targets))]; w.rand.IntN(8) {
			case 0:
				w.source.stopLeader()
			case 1:
				down = victim
				victim.stopAgent()
			case 2:
				victim.silent.Store(true)
			}
			for _, t := range w.targets {
				s.evictIn(t, t != down)
			}
			// In the middle of the evictions, or after them.
			time.Sleep(time.Duration(w.rand.IntN(60)) * time.Millisecond)
			if w.rand.IntN(4) == 0 {
				w.source.lead()
			}
			s.pass(time.Duration(1+w.rand.IntN(10)) * time.Second)
			if w.source.lead(); down != nil {
				down.startAgent()
			}
			for _, t := range w.targets {
				t.silent.Store(false)
			}
			s.pass(5 * time.Second)
		}
		if evicted := len(w.started) - replicas; evicted < 30 {
			w.Errorf("only %d evictions in 60 rounds went through", evicted)
		}
	})
}

func TestSourceThatIsGoneHoldsUpADrainForTenMinutes(t *testing.T) {
	each(t, 1, func(w *world) {
		t, s := w.targets[0], w.serve(3)
		s.pass(20 * time.Minute)
		w.source.stopLeader()
		drain := func(d time.Duration) {
			for range d / (10 * time.Second) {
				s.evictIn(t, true)
				s.pass(10 * time.Second)
			}
		}
		if drain(7*time.Minute + 50*time.Second); len(t.running) != 3 {
			w.Fatalf("%d replicas are left while the source may yet come back", len(t.running))
		}
		if drain(4 * time.Minute); len(t.running) != 0 {
			w.Fatalf("%d replicas still hold up the drain", len(t.running))
		}
	})
}

func TestSourceThatComesBackEvictsNothingForADrainThatWasGivenUp(t *testing.T) {
	each(t, 1, func(w *world) {
		s := w.serve(3)
		s.pass(5 * time.Second)
		w.source.stopLeader()
		s.evictIn(w.targets[0], true)
		s.pass(time.Minute)
		w.source.lead()
		if s.pass(time.Minute); len(w.started) != 3 {
			w.Errorf("%d replicas have started, want the first 3", len(w.started))
		}
	})
}
