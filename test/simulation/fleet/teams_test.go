package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// The team "vision" has the usual namespace and this one. A third is another team's.
const sibling, strangers = "team-2", "strangers"

const ofVision = "namespaceSelector: {matchLabels: {team: vision}}"

func (w *world) addTeams() {
	for _, name := range []string{sibling, strangers} {
		enabled := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.EnabledLabel: "true"}}}
		apiserver.Create(w.source.Cluster, enabled.DeepCopy())
		for _, t := range w.targets {
			apiserver.Create(t.Cluster, enabled.DeepCopy())
		}
	}
	w.addToTeam(namespace)
	w.addToTeam(sibling)
}

func (w *world) addToTeam(name string) {
	stored, _ := apiserver.Get(w.source.Cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	apiserver.Edit(w.source.Cluster, stored, func(n *corev1.Namespace) { n.Labels["team"] = "vision" })
}

// limit creates a ClusterPlacementPolicy, or replaces its spec.
func (w *world) limit(name, spec string) {
	w.Helper()
	object := &v1alpha1.ClusterPlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &object.Spec); err != nil {
		w.Fatal(err)
	}
	if stored, exists := apiserver.Get(w.source.Cluster, object); exists {
		apiserver.Edit(w.source.Cluster, stored, func(stored *v1alpha1.ClusterPlacementPolicy) { stored.Spec = object.Spec })
	} else {
		apiserver.Create(w.source.Cluster, object)
	}
	w.pass(2 * time.Second)
}

func (w *world) statusOf(name string) v1alpha1.ClusterPlacementPolicyStatus {
	stored, _ := apiserver.Get(w.source.Cluster, &v1alpha1.ClusterPlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}})
	return stored.Status
}

func tierFor(target, more string) string {
	return fmt.Sprintf("{name: %s, targetSelector: {matchLabels: {%s: %[1]s}}, %[3]s}", target, v1alpha1.TargetLabel, more)
}

// heldBy returns the GPUs that the team's pods have in some targets, or could be given there at any moment. It
// leaves out those that the source has given up, as they were in a silent target.
func (w *world) heldBy(targets ...*target) (held int64) {
	for _, t := range targets {
		pods := slices.Clone(t.unbound)
		for _, d := range t.running {
			pods = append(pods, d.Pod)
		}
		for _, pod := range pods {
			if proxy := w.source.pod(pod.Annotations[v1alpha1.SourcePodAnnotation]); pod.Namespace != strangers && proxy != nil && !podstatus.Terminal(&proxy.Status) {
				held += gpusOf(pod)
			}
		}
	}
	return held
}

// peakOf follows the most that heldBy has returned.
func (w *world) peakOf(targets ...*target) *int64 {
	peak, earlier := new(int64), w.observe
	w.observe = func(change apiserver.Change) {
		if earlier != nil {
			earlier(change)
		}
		// The models have yet to follow this change, and so show all up to the last.
		if _, isPod := change.After.(*corev1.Pod); isPod && change.Cluster != w.source.Cluster {
			*peak = max(*peak, w.heldBy(targets...))
		}
	}
	return peak
}

func TestTheNinthGPUOfATeamWaits(t *testing.T) {
	each(t, 2, func(w *world) {
		w.addTeams()
		w.withNodes(2)
		w.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 8}")
		first := slices.Concat(w.source.submit(job{pods: 4}), w.source.submit(job{pods: 4, namespace: sibling}))
		w.until(5*time.Second, "eight start", w.haveStarted(first...))
		ninth, tooLarge := w.source.submit(job{pods: 2, namespace: sibling}), w.source.train(job{pods: 3, gpus: 4})
		w.until(5*time.Second, "another team's start", w.haveStarted(w.source.submit(job{pods: 9, namespace: strangers})...))
		w.pass(15 * time.Second)
		for pod, want := range map[string]string{
			ninth[0]:         "Waiting behind a cap of ClusterPlacementPolicy vision. [target-1, target-2: it would exceed the cap of 8 nvidia.com/gpu for the whole fleet in ClusterPlacementPolicy vision]",
			tooLarge.pods[0]: "by itself it exceeds the cap of 8 nvidia.com/gpu",
		} {
			if got := w.source.message(pod); !strings.Contains(got, want) {
				w.Errorf("%s says %q, want %q", pod, got, want)
			}
		}
		if status := w.statusOf("vision"); status.Summary != "nvidia.com/gpu=8/8" || status.Waiting != 5 || status.Namespaces != 2 {
			w.Errorf("the status is %+v", status)
		}

		w.Log("A pod of the other namespace ends")
		w.source.remove(first[0])
		w.until(5*time.Second, "the ninth starts", w.haveStarted(ninth[0]))

		w.Log("An edit ends no pod")
		w.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 1}, strategy: Required, tiers: ["+tierFor("target-9", "")+"]")
		if w.pass(20 * time.Minute); w.heldBy(w.targets...) != 8 {
			w.Errorf("the team has %d GPUs", w.heldBy(w.targets...))
		}
	})
}

func TestALoweredCapSendsAwayOnlyTheLatestCandidates(t *testing.T) {
	each(t, 1, func(w *world) {
		w.addTeams()
		w.targets[0].cloud.max = 0
		early := w.source.submit(job{pods: 2, namespace: sibling})
		w.pass(2 * time.Second)
		w.source.submit(job{pods: 2})
		w.until(5*time.Second, "all are candidates", func() bool { return w.candidates() == 4 })
		w.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 2}")
		if w.pass(3 * time.Second); w.candidates() != 2 || w.candidate[early[0]] == "" || w.candidacies[early[0]]+w.candidacies[early[1]] != 2 {
			w.Errorf("%d candidates are left, after %v", w.candidates(), w.candidacies)
		}
	})
}

func TestATeamOrdersWhatThePlatformAllows(t *testing.T) {
	each(t, 4, func(w *world) {
		w.addTeams()
		w.withNodes(1)
		w.limit("default", "namespaceSelector: {}, strategy: Required, tiers: ["+tierFor("target-4", "")+"]")
		w.limit("vision", ofVision+", strategy: Required, tiers: ["+tierFor("target-3", "")+", "+tierFor("target-2", "")+", "+tierFor("target-1", "")+"]")
		w.usePolicy("{tiers: [{}]}")
		var got []string
		for _, in := range []string{strangers, namespace, sibling, namespace} {
			pod := w.source.submit(job{pods: 1, gpus: gpusOnNode, namespace: in})[0]
			w.until(5*time.Second, "a pod of "+in+" starts", w.haveStarted(pod))
			got = append(got, w.where[pod])
		}
		if want := []string{"target-4", "target-1", "target-3", "target-2"}; !slices.Equal(got, want) {
			w.Errorf("the pods run in %v, want %v", got, want)
		}
	})
}

func TestATeamThatWaitsTakesRoomAnywhereInItsTier(t *testing.T) {
	each(t, 2, func(w *world) {
		w.targets[1].addNodes(1)
		w.limit("default", "namespaceSelector: {}, tiers: ["+tierFor("target-1", "")+", "+tierFor("target-2", "")+"]")
		apiserver.Create(w.source.Cluster, &v1alpha1.PlacementPolicy{
			ObjectMeta: inTeam("all"), Spec: v1alpha1.PlacementPolicySpec{Tiers: []v1alpha1.Tier{{Name: "all", WhenFull: v1alpha1.WhenFullWait}}},
		})
		w.pass(2 * time.Second)
		w.until(3*time.Second, "it takes the room", w.haveStarted(w.source.submit(job{pods: 1})...))
	})
}

func TestAClusterTargetIsKeptForSome(t *testing.T) {
	each(t, 1, func(w *world) {
		w.addTeams()
		w.withNodes(1)
		before := w.source.submit(job{pods: 1, namespace: strangers})
		w.until(5*time.Second, "a stranger starts", w.haveStarted(before...))
		apiserver.Edit(w.source.Cluster, w.targets[0].declared, func(target *v1alpha1.ClusterTarget) {
			target.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "vision"}}
		})
		w.pass(time.Second)
		after := w.source.submit(job{pods: 1, namespace: strangers})
		w.until(5*time.Second, "the team's starts", w.haveStarted(w.source.submit(job{pods: 1})...))
		if w.pass(time.Minute); !strings.Contains(w.source.message(after[0]), "[others: kept for other namespaces]") || len(w.targets[0].running) != 2 {
			w.Fatalf("%d pods run\n%s", len(w.targets[0].running), w.source.describe())
		}
		w.addToTeam(strangers)
		w.until(5*time.Second, "it starts once its namespace is chosen", w.haveStarted(after...))
	})
}

func TestSpreadingCountsNoTargetThatThePlatformForbids(t *testing.T) {
	each(t, 3, func(w *world) {
		w.withNodes(1)
		w.limit("default", "namespaceSelector: {}, strategy: Required, tiers: ["+tierFor("target-1", "")+", "+tierFor("target-2", "")+"]")
		var pods []string
		for range 4 {
			pod := job{}.template()
			pod.Labels = map[string]string{"app": "web"}
			pod.Annotations[v1alpha1.TargetConstraintsAnnotation] = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: " + v1alpha1.TargetLabel +
				", whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"
			pods = append(pods, w.source.create(pod))
		}
		if w.until(10*time.Second, "all start", w.haveStarted(pods...)); len(w.targets[0].running) != 2 || len(w.targets[1].running) != 2 {
			w.Errorf("they run in %v", w.where)
		}
	})
}

func TestAGroupKeepsItsPartOfACapForAReplacement(t *testing.T) {
	each(t, 1, func(w *world) {
		w.addTeams()
		w.withNodes(3)
		w.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 16}")
		train := w.source.train(job{pods: 2, gpus: gpusOnNode})
		w.until(time.Minute, "it runs", w.isWholeIn(train, w.targets[0]))
		backlog := w.source.submit(job{pods: 1, namespace: sibling, urgent: true})
		w.pass(5 * time.Second)
		w.targets[0].loseNode(0)
		if w.until(time.Minute, "it is whole again", w.isWholeIn(train, w.targets[0])); w.where[backlog[0]] != "" {
			w.Error("a pod of the backlog has started")
		}
		train.work = 0
		w.until(time.Minute, "that pod starts after the group", w.haveStarted(backlog...))
	})
}

func TestAnEditEndsNoPodOfAGroupThatLacksOne(t *testing.T) {
	each(t, 1, func(w *world) {
		w.addTeams()
		w.withNodes(2)
		train := w.source.train(job{pods: 2, gpus: gpusOnNode})
		w.until(time.Minute, "it runs", w.isWholeIn(train, w.targets[0]))
		w.groups[train.Name].spared, w.targets[0].cloud.outOfStock = true, true
		w.targets[0].loseNode(0)
		w.pass(time.Minute)
		survivor := w.targets[0].running[0].UID
		w.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 8}")
		w.pass(time.Hour)
		w.limit("vision", ofVision)
		w.pass(time.Minute)
		w.targets[0].addNodes(1)
		if w.until(time.Minute, "it is whole again", w.isWholeIn(train, w.targets[0])); w.targets[0].running[0].UID != survivor {
			w.Error("its running pod was ended")
		}
	})
}

// The team is now at its cap and now below, as an earlier backlog of another takes some of the room that it frees.
func TestABacklogAtThePlatformsCapIsNotRewritten(t *testing.T) {
	each(t, 1, func(w *world) {
		w.addTeams()
		w.withNodes(1)
		w.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 4}")
		running := w.source.submit(job{pods: 4})
		others := w.source.submit(job{pods: 4, namespace: strangers})
		w.until(5*time.Second, "the node is full", w.haveStarted(slices.Concat(running, others)...))
		w.source.submit(job{pods: 1, namespace: strangers})
		w.pass(time.Second)
		backlog := w.source.submit(job{pods: 200})
		w.until(time.Minute, "all are behind the cap", func() bool { return w.statusOf("vision").Waiting == 200 })
		w.pass(time.Minute)
		before := w.network.Writes()
		w.source.remove(running[0])
		w.pass(time.Minute)
		w.source.remove(others[0])
		w.until(time.Minute, "the first starts", w.haveStarted(backlog[0]))
		if w.pass(time.Minute); w.network.Writes()-before > 100 {
			w.Errorf("two pods' ends cost %d writes", w.network.Writes()-before)
		}
	})
}

func TestThePlatformsCapsHoldThroughFaults(t *testing.T) {
	const fleetCap, tierCap = 20, 8
	each(t, 3, func(w *world) {
		w.addTeams()
		w.limit("vision", fmt.Sprintf("%s, maxResources: {nvidia.com/gpu: %d}, strategy: Required, tiers: [%s, %s]",
			ofVision, fleetCap, tierFor("target-1", fmt.Sprintf("whenFull: Wait, maxResources: {nvidia.com/gpu: %d}", tierCap)), tierFor("target-2", "")))
		// The team would rather be in target-3, which the platform forbids.
		apiserver.Create(w.source.Cluster, &v1alpha1.PlacementPolicy{ObjectMeta: inTeam("own"), Spec: v1alpha1.PlacementPolicySpec{Tiers: []v1alpha1.Tier{{
			Name: "own", TargetSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.TargetLabel: "target-3"}},
		}}}})
		all, first, forbidden := w.peakOf(w.targets...), w.peakOf(w.targets[0]), w.peakOf(w.targets[2])
		var submitted []string
		for range 40 {
			j := job{pods: 1 + w.rand.IntN(5), gpus: 1 + w.rand.IntN(2), duration: time.Duration(1+w.rand.IntN(5)) * time.Minute, urgent: w.rand.IntN(8) == 0}
			switch w.rand.IntN(5) {
			case 0:
				w.source.train(j)
			case 1:
				j.namespace = strangers
				w.source.submit(j)
			default:
				j.namespace = []string{namespace, sibling}[w.rand.IntN(2)]
				submitted = append(submitted, w.source.submit(j)...)
			}
			switch t := w.targets[w.rand.IntN(2)]; w.rand.IntN(6) {
			case 0:
				// The new leader finds offers and claims that are under way.
				time.Sleep(time.Duration(w.rand.IntN(40)) * time.Millisecond)
				w.source.lead()
			case 1:
				t.silent.Store(true)
				w.pass(time.Duration(w.rand.IntN(90)) * time.Second)
				t.silent.Store(false)
			case 2:
				if len(t.running) > 0 {
					t.loseNode(t.running[0].node)
				}
			}
			w.pass(time.Duration(w.rand.IntN(40)) * time.Second)
		}
		w.until(2*time.Hour, "all have run", func() bool { return w.haveStarted(submitted...)() && len(w.source.jobs) == 0 })
		if *all > fleetCap || *all < fleetCap-1 || *first > tierCap || *first < tierCap-1 || *forbidden > 0 {
			w.Errorf("at most the team had %d GPUs in all, %d in its first tier, and %d where it may have none", *all, *first, *forbidden)
		}
	})
}
