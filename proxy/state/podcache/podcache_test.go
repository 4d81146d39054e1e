package podcache

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"
)

func podOf(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestWhoSeesAPod(t *testing.T) {
	const (
		claim  = `conditions: [{type: outrigger.dev/Claimed, status: "True", message: '{"node":"outrigger-a"}'}]`
		daemon = "metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}\n"
		pinned = `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [outrigger-a]}]}]}}}}`
	)
	c := New(nil, []string{"proxy"})
	audience := func(pod *corev1.Pod) string {
		var names []string
		for i, informer := range []cache.SharedIndexInformer{c.Informers.InformerFor(&corev1.Pod{}, nil), c.Proxies, c.Bystanders} {
			if informer.(*filtered).matches(pod) {
				names = append(names, []string{"scheduler", "proxies", "bystanders"}[i])
			}
		}
		return strings.Join(names, " ")
	}
	for _, tc := range []struct{ name, pod, want string }{
		{"an ordinary pod", "spec: {schedulerName: default-scheduler}", ""},
		{"a pending proxy pod", "spec: {schedulerName: proxy}", "scheduler proxies"},
		{"a claimed one whose profile was removed", "{spec: {schedulerName: old, nodeName: outrigger-a}, status: {" + claim + "}}", "scheduler proxies"},
		{"a finished one", "{spec: {nodeName: outrigger-a}, status: {phase: Succeeded, " + claim + "}}", "proxies"},
		{"one that someone bound to a real node", "{spec: {schedulerName: proxy, nodeName: n1}, status: {" + claim + "}}", ""},
		{"one that someone bound to a virtual node", "spec: {schedulerName: proxy, nodeName: outrigger-a}", "bystanders"},
		{"a DaemonSet's pod for a virtual node", daemon + pinned, "bystanders"},
		{"another pod that asks for one", pinned, ""},
	} {
		pod := podOf(t, tc.pod)
		if got := audience(pod); got != tc.want {
			t.Errorf("%s is seen by %q, want %q", tc.name, got, tc.want)
		}
		if got := audience(identityOf(pod)); got != "" {
			t.Errorf("the stand-in for %s is seen by %q", tc.name, got)
		}
	}
}

func TestSieve(t *testing.T) {
	var got []string
	note := func(event string, pod any) { got = append(got, event+" "+string(pod.(*corev1.Pod).UID)) }
	s := &sieve{cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { note("add", pod) },
		UpdateFunc: func(_, pod any) { note("update", pod) },
		DeleteFunc: func(pod any) { note("delete", pod) },
	}, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }}
	a, b := podOf(t, "metadata: {uid: a}"), podOf(t, "metadata: {uid: b}")
	hidden := identityOf(a)

	for _, tc := range []struct {
		name  string
		event func()
		want  []string
	}{
		{"other pods are not seen", func() { s.OnAdd(hidden, false); s.OnUpdate(hidden, hidden); s.OnDelete(hidden) }, nil},
		{"an update is passed on", func() { s.OnUpdate(a, a) }, []string{"update a"}},
		{"a pod that starts to match is added", func() { s.OnUpdate(hidden, a) }, []string{"add a"}},
		{"one that stops is deleted", func() { s.OnUpdate(a, hidden) }, []string{"delete a"}},
		{"one that was replaced unseen is both", func() { s.OnUpdate(a, b) }, []string{"delete a", "add b"}},
		{"a missed deletion is unwrapped", func() { s.OnDelete(cache.DeletedFinalStateUnknown{Obj: a}) }, []string{"delete a"}},
	} {
		got = nil
		tc.event()
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}
