package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestABusyFleetUpgrades(t *testing.T) {
	for order, clustersOf := range map[string]func(*lab.Lab) []*lab.Cluster{
		"source first":  (*lab.Lab).Clusters,
		"targets first": func(l *lab.Lab) []*lab.Cluster { return append(slices.Clone(l.Targets), l.Source) },
	} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			f := startReleasedFleet(t)
			var afterwards []func()
			for _, start := range scenes {
				afterwards = append(afterwards, start(f))
			}
			readChangelog(f)
			lasting := inventory(f)

			for _, cluster := range clustersOf(f.Lab) {
				f.Must(cluster.Upgrade(f.Ctx, func(step string) { lasting.check(f, cluster.Name+"'s "+step) }))
				t.Logf("With %s upgraded, each target runs a new pod", cluster.Name)
				for _, target := range f.Targets {
					pod := f.Submit("new", fixture.OnlyIn(target), f.Spec("imagePullSecrets: [{name: login}]"))
					f.AwaitRunningIn(pod, target)
					f.Delete(f.Source, pod)
					f.AwaitGone(f.Source, pod)
				}
			}
			lasting.check(f, "the whole fleet")
			for _, carryOn := range afterwards {
				carryOn()
			}
		})
	}
}

// readChangelog does what an operator would before the upgrade, with the new plugin.
func readChangelog(f *fixture.Fixture) {
	f.Helper()
	// It fails in any case, as the lab's nodes serve no logs.
	before, _ := f.Try("kubectl-outrigger", "check")
	f.Must(fixture.Contains(before, f.Namespace+"/public", f.Namespace+"/private", f.Namespace+"/regional", f.Namespace+"/reluctant", "kube-system"))

	f.Kubectl("annotate", "service", "public", v1alpha1.PublishAnnotation+"=true")
	f.Kubectl("annotate", "configmap", "regional", v1alpha1.PerClusterAnnotation+"=true")
	after, _ := f.Try("kubectl-outrigger", "check")
	if strings.Contains(after, f.Namespace+"/public") || strings.Contains(after, f.Namespace+"/regional") {
		f.Errorf("check still lists what has been seen to:\n%s", after)
	}
}

// snapshot holds the UIDs of what must outlast the upgrade, by cluster, kind and name.
type snapshot map[string]types.UID

// inventory lists the pods that run or wait, and the copies, but for those that are being deleted.
func inventory(f *fixture.Fixture) snapshot {
	f.Helper()
	found := snapshot{}
	for _, cluster := range f.Clusters() {
		for _, kind := range []string{"Pod", "ConfigMap", "Secret", "ServiceAccount", "Service", "PersistentVolumeClaim"} {
			var list unstructured.UnstructuredList
			list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
			f.Must(cluster.Client.List(f.Ctx, &list))
			for _, object := range list.Items {
				phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
				ours := metav1.HasLabel(metav1.ObjectMeta{Labels: object.GetLabels()}, v1alpha1.SourceIDLabel) || cluster == f.Source && kind == "Pod"
				if ours && object.GetDeletionTimestamp() == nil {
					found[fmt.Sprintf("%s: %s %s/%s %s", cluster.Name, kind, object.GetNamespace(), object.GetName(), phase)] = object.GetUID()
				}
			}
		}
	}
	return found
}

func (s snapshot) check(f *fixture.Fixture, upgraded string) {
	f.Helper()
	now := inventory(f)
	for name, uid := range s {
		if now[name] != uid {
			f.Fatalf("after the upgrade of %s, this has ended, changed its phase or been replaced: %s", upgraded, name)
		}
	}
}
