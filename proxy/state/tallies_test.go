package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/proxy/placement"
)

// source stands in for the cache of pods.
type source struct {
	*State
	pods map[cache.ObjectName]*corev1.Pod
}

func newSource() *source {
	s := &source{pods: map[cache.ObjectName]*corev1.Pod{}}
	s.State = New(Options{Pod: func(name cache.ObjectName) *corev1.Pod { return s.pods[name] }}, time.Now())
	return s
}

func (s *source) put(name cache.ObjectName, memory string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, UID: types.UID(name.String())},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}}}}},
	}
	if old := s.pods[name]; old != nil {
		pod.Generation = old.Generation + 1
	}
	s.pods[name] = pod
	s.PodSeen(name)
	return pod
}

func (s *source) offer(pod *corev1.Pod, node string) {
	s.Record(s.Unit(pod), &placement.Decision{Offers: []placement.Offer{{Pod: pod, Place: placement.Place{Node: node}}}}, Terms{}, time.Now())
}

// The largest size would wrap an int64 round, and so free a cap.
func TestTalliesEqualARecount(t *testing.T) {
	random, s, team := rand.New(rand.NewPCG(1, 0)), newSource(), sets.New("a", "b")
	for step := range 2000 {
		name := cache.NewObjectName(string(rune('a'+random.IntN(3))), fmt.Sprint(random.IntN(8)))
		switch pod := s.pods[name]; {
		case pod == nil, random.IntN(4) == 0:
			s.put(name, []string{"1Gi", "1500m", "7Ei"}[random.IntN(3)])
		case random.IntN(3) == 0:
			delete(s.pods, name)
			s.PodSeen(name)
		default:
			s.offer(pod, fmt.Sprint("node-", random.IntN(2)))
		}
		var without []*corev1.Pod
		var got, want corev1.ResourceList
		for _, entry := range slices.Concat(s.PlacedIn("a"), s.PlacedIn("b"), s.PlacedIn("c")) {
			if entry.Pod.Name == "0" {
				without = append(without, entry.Pod)
			} else if team.Has(entry.Pod.Namespace) {
				want = quota.Add(want, Takes(entry.Pod))
			}
		}
		for _, tally := range s.Tallies(team, without, time.Now()) {
			got = quota.Add(got, tally.Takes)
		}
		if !quota.Equals(got, want) {
			t.Fatalf("at step %d the tallies have %v, and the pods take %v", step, got, want)
		}
	}
}

func TestAResizeEndsAnOffer(t *testing.T) {
	s, name := newSource(), cache.NewObjectName("a", "pod")
	s.offer(s.put(name, "1Gi"), "node")
	if s.put(name, "1Gi"); s.View(name, time.Now()).Offer == nil {
		t.Fatal("another change has ended the offer")
	}
	if s.put(name, "2Gi"); s.View(name, time.Now()).Offer != nil {
		t.Error("the offer stands")
	}
}

func TestAResizeDuringACycleGetsNoOffer(t *testing.T) {
	s, name := newSource(), cache.NewObjectName("a", "pod")
	small := s.put(name, "1Gi")
	unit := s.Unit(small)
	s.put(name, "2Gi")
	s.Record(unit, &placement.Decision{Offers: []placement.Offer{{Pod: small, Place: placement.Place{Node: "node"}}}}, Terms{}, time.Now())
	if s.View(name, time.Now()).Offer != nil {
		t.Error("it has an offer")
	}
}

func TestTakesGoesByTheLargerOfSpecAndStatus(t *testing.T) {
	for _, sizes := range [][2]string{{"1Gi", "8Gi"}, {"8Gi", "1Gi"}} {
		pod := newSource().put(cache.NewObjectName("a", "pod"), sizes[0])
		running := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(sizes[1])}
		pod.Generation, pod.Status = 2, corev1.PodStatus{
			Conditions:        []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible}},
			ContainerStatuses: []corev1.ContainerStatus{{AllocatedResources: running, Resources: &corev1.ResourceRequirements{Requests: running}}},
		}
		if got := Takes(pod); got.Memory().String() != "8Gi" {
			t.Errorf("with %s in its spec and %s in its status it takes %s", sizes[0], sizes[1], got.Memory())
		}
	}
}
