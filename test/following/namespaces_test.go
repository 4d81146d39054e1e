package following

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestAClosedNamespaceTakesNoPodAndEndsNone(t *testing.T) {
	f := fixture.Parallel(t)
	f.Create(f.Source, configMap(f, "settings", "1"))
	running := f.Submit("running", fixture.OnlyIn(one), uses(f, "settings"))
	delegate := f.AwaitRunningIn(running, one)
	waiting := f.Submit("waiting", fixture.OnlyIn(one), f.NeedsDevice())
	_, candidate := f.AwaitCandidate(waiting)

	f.Run("kubectl", "label", "namespace", f.Namespace, v1alpha1.EnabledLabel+"-", "--context", one.Name)
	source := f.AsSource(one)
	f.Eventually("the source may read no Secret there", func() error {
		return fixture.Want(apierrors.IsForbidden(source.List(f.Ctx, &corev1.SecretList{}, client.InNamespace(f.Namespace))), "it may")
	})
	f.AwaitGone(one, candidate)
	later := f.Submit("later", fixture.OnlyIn(one))
	f.AwaitMessage(later, "namespace "+f.Namespace+" is not open", "kubectl label namespace "+f.Namespace+" outrigger.dev/enabled=true")

	t.Log("The pod that runs can be stopped, and not changed")
	f.Eventually("the policy refuses an edit", func() error {
		edit := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"update": {"metadata": {"labels": {"changed": "true"}}}}}`))
		return fixture.Contains(fmt.Sprint(source.Patch(f.Ctx, &v1alpha1.PodChaperon{ObjectMeta: f.Meta(delegate.Name)}, edit, client.DryRunAll)), "may only stop its pods")
	})
	if f.AwaitRunningIn(running, one).UID != delegate.UID {
		t.Error("the pod was disturbed")
	}
	awaitCopies(f, one, "configmap/settings")
	refusal, _ := f.Try("kubectl", "logs", "--namespace", f.Namespace, running.Name)
	f.Must(fixture.Contains(refusal, "may have closed the namespace"))
	f.Delete(f.Source, running)
	f.AwaitGone(one, delegate)
	f.AwaitGone(f.Source, running)

	f.Run("kubectl", "label", "namespace", f.Namespace, v1alpha1.EnabledLabel+"=true", "--context", one.Name)
	f.AwaitRunningIn(later, one)
}

func TestNamespaceFollowsWhereTheOperatorAllows(t *testing.T) {
	f := fixture.Alone(t)
	f.Cleanup(func() { f.Must(two.Reinstall(f.Ctx, nil)); f.AwaitFleet() })
	f.Must(two.Reinstall(f.Ctx, lab.Values{"target": lab.Values{"createNamespaces": true}}))
	f.Run("kubectl", "label", "namespace", f.Namespace, "pod-security.kubernetes.io/enforce=privileged")
	for _, target := range f.Targets {
		f.Delete(target, namespace(f.Namespace))
	}
	for _, target := range f.Targets {
		f.AwaitGone(target, namespace(f.Namespace))
	}
	f.Create(f.Source, configMap(f, "settings", "1"))

	f.AwaitMessage(f.Submit("refused", fixture.OnlyIn(one)), "namespace "+f.Namespace+" is not open")
	f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(two), uses(f, "settings")), two)
	made := namespace(f.Namespace)
	f.Must(f.Reload(two, made))
	if labels := fmt.Sprint(made.Labels); strings.Contains(labels, "pod-security") {
		t.Errorf("the namespace has the labels %s", labels)
	}

	t.Log("That opens none of the target's own")
	other := fixture.Alone(t)
	f.Run("kubectl", "label", "namespace", other.Namespace, v1alpha1.EnabledLabel+"-", "--context", two.Name)
	other.AwaitMessage(other.Submit("refused", fixture.OnlyIn(two)), "namespace "+other.Namespace+" is not open")
}
