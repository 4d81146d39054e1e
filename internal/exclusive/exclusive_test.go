package exclusive

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (parsed T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestOf(t *testing.T) {
	const (
		job, group = "jobset.sigs.k8s.io/job-key", "leaderworkerset.sigs.k8s.io/group-key"
		ofJobs     = "alpha.jobset.sigs.k8s.io/exclusive-topology: rack, batch.kubernetes.io/job-completion-index: "
		ofGroups   = "leaderworkerset.sigs.k8s.io/exclusive-topology: rack"
		worker     = group + ": a, leaderworkerset.sigs.k8s.io/worker-index: "
	)
	for _, tc := range []struct {
		name, labels, annotations string
		want                      Topology
	}{
		{"a JobSet with none", job + ": a", "", Topology{}},
		{"a Job's leader", job + ": a", ofJobs + `"0"`, Topology{"rack", job, "a", false}},
		{"its follower", job + ": a", ofJobs + `"10"`, Topology{"rack", job, "a", true}},
		{"JobSet's strategy for labelled nodes", job + ": a", ofJobs + `"1", alpha.jobset.sigs.k8s.io/node-selector: ""`, Topology{}},
		{"the annotation outside a JobSet", "", ofJobs + `"1"`, Topology{}},
		{"a LeaderWorkerSet with none", worker + `"1"`, "", Topology{}},
		{"a group's leader", worker + `"0"`, ofGroups, Topology{"rack", group, "a", false}},
		{"its worker", worker + `"1"`, ofGroups, Topology{"rack", group, "a", true}},
		{"the annotation outside a LeaderWorkerSet", "", ofGroups, Topology{}},
	} {
		pod := &corev1.Pod{ObjectMeta: parse[metav1.ObjectMeta](t, "{labels: {"+tc.labels+"}, annotations: {"+tc.annotations+"}}")}
		if got := Of(pod); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", tc.name, got, tc.want)
		}
	}
}

func TestBesideLeader(t *testing.T) {
	want := parse[*corev1.Affinity](t, `podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {job: a}}}]}`)
	if diff := cmp.Diff(want, Topology{Key: "rack", PartLabel: "job", Part: "a"}.BesideLeader()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTake(t *testing.T) {
	const (
		required = "requiredDuringSchedulingIgnoredDuringExecution: "
		nodes    = "nodeAffinity: {" + required + "{nodeSelectorTerms: [{matchExpressions: [{key: region, operator: Exists}]}]}}"
		wish     = "preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: region}}]"
		beside   = "{topologyKey: region, namespaces: [beside]}"
		apart    = "{topologyKey: region, namespaces: [apart]}"
		byRack   = "{topologyKey: rack}"
	)
	for _, tc := range []struct{ name, affinity, left, taken string }{
		{"no affinity", "null", "{}", "null"},
		{"a follower's", "{podAffinity: {" + required + "[" + beside + "]}}", "{podAffinity: {}}", "null"},
		{
			"a leader's, among its own",
			"{" + nodes + ", podAffinity: {" + required + "[" + beside + ", " + byRack + "]}, podAntiAffinity: {" + wish + ", " + required + "[" + byRack + ", " + apart + "]}}",
			"{" + nodes + ", podAffinity: {" + required + "[" + byRack + "]}, podAntiAffinity: {" + wish + ", " + required + "[" + byRack + "]}}",
			"[" + apart + "]",
		},
	} {
		original := parse[*corev1.Affinity](t, tc.affinity)
		spec := corev1.PodSpec{Affinity: original}
		taken := Take(&spec, "region")
		want := []any{parse[corev1.Affinity](t, tc.left), parse[[]corev1.PodAffinityTerm](t, tc.taken), parse[*corev1.Affinity](t, tc.affinity)}
		got := []any{ptr.Deref(spec.Affinity, corev1.Affinity{}), taken.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, original}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: what is left, what is taken, and the original (-want +got):\n%s", tc.name, diff)
		}
	}
}
