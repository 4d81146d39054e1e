package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// A ClusterTarget remembers the flags it was joined with, so that repeating the
// join without them does not break it.
const (
	serverAnnotation        = "outrigger.dev/join-server"
	tlsServerNameAnnotation = "outrigger.dev/join-tls-server-name"
)

const settleTimeout = 10 * time.Second

// override is what the user said about the source's route to the target.
type override struct{ server, tlsServerName string }

// orRememberedBy falls back on the flags of an earlier join that reached its cluster, or
// that declared it.
func (o override) orRememberedBy(target *v1alpha1.ClusterTarget, declared bool) override {
	if o.server != "" || target.Status.ClusterID == "" && !declared {
		return o
	}
	o.server = target.Annotations[serverAnnotation]
	if o.tlsServerName == "" {
		o.tlsServerName = target.Annotations[tlsServerNameAnnotation]
	}
	return o
}

// access is the part of a ClusterTarget that a join owns.
type access struct {
	// secret is nil when the target is the source itself.
	secret *v1alpha1.KubeconfigSecret
	asked  override
	// token names the Secret in the target that the kubeconfig's token is from.
	token string
}

func (a access) applyTo(target *v1alpha1.ClusterTarget) {
	target.Spec.Self, target.Spec.KubeconfigSecret = a.secret == nil, a.secret
	for key, value := range map[string]string{serverAnnotation: a.asked.server, tlsServerNameAnnotation: a.asked.tlsServerName} {
		if value == "" {
			delete(target.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&target.ObjectMeta, key, value)
		}
	}
}

// checkReusable says why a ClusterTarget cannot stand for this cluster, or nil.
func checkReusable(target *v1alpha1.ClusterTarget, clusterID types.UID) error {
	if id := target.Status.ClusterID; id != "" && id != clusterID {
		return fmt.Errorf("ClusterTarget %s stands for another cluster (%s, not %s): choose another name with --name, or delete it first",
			target.Name, id, clusterID)
	}
	if target.DeletionTimestamp != nil {
		return fmt.Errorf("ClusterTarget %s is being deleted: join again when it is gone, or choose another name with --name", target.Name)
	}
	return nil
}

// existingTarget returns the ClusterTarget, which is empty if there is none.
func (j *joiner) existingTarget(ctx context.Context) (*v1alpha1.ClusterTarget, error) {
	target := &v1alpha1.ClusterTarget{}
	if err := j.source.Get(ctx, client.ObjectKey{Name: j.Name}, target); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read ClusterTarget %s in the source: %w", j.Name, err)
	}
	return target, checkReusable(target, j.target.id)
}

func (j *joiner) writeTarget(ctx context.Context, wanted access) (*v1alpha1.ClusterTarget, error) {
	// Its labels go to the virtual node, so it gets none of ours.
	target := &v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: j.Name}}
	result, err := controllerutil.CreateOrPatch(ctx, j.source, target, func() error {
		wanted.applyTo(target)
		j.label(&target.Spec)
		target.Spec.GangSchedulerName = cmp.Or(target.Spec.GangSchedulerName, j.gangScheduler)
		// Only for a new one: to leave it unset is a choice too.
		if j.cannotGrow && target.ResourceVersion == "" {
			target.Spec.ScaleUp.Enabled = new(false)
		}
		return checkReusable(target, j.target.id)
	})
	if err != nil {
		return nil, fmt.Errorf("write ClusterTarget %s in the source: %w", j.Name, err)
	}
	j.reportf("Source: ClusterTarget %s %s", j.Name, result)
	switch enabled := ptr.Deref(target.Spec.ScaleUp.Enabled, true); {
	case j.cannotGrow && enabled:
		j.reportf("Warning: the target shows no autoscaler, yet pods may wait there for nodes: set spec.scaleUp.enabled: false")
	case j.cannotGrow:
		j.reportf("Target: it shows no autoscaler, so no pod will wait there for nodes. If it gets one, set spec.scaleUp.enabled: true")
	}
	return target, nil
}

func (j *joiner) awaitTarget(ctx context.Context, target *v1alpha1.ClusterTarget) error {
	written := target.Spec.KubeconfigSecret.DeepCopy()
	err := await(ctx, func() error {
		if err := j.source.Get(ctx, client.ObjectKeyFromObject(target), target); err != nil {
			return err
		}
		if written != nil && !sameSecret(written, target.Spec.KubeconfigSecret) {
			return errors.New("something has changed its kubeconfigSecret back: if that is a GitOps tool, pause it and join again")
		}
		return readiness(target.Generation, target.Status.Conditions, j.source)
	})
	if err != nil {
		return fmt.Errorf("wait for ClusterTarget %s in the source: %w%s", j.Name, err, advice(err.Error()))
	}
	// The address is the user's word, and may lead somewhere else.
	if id := target.Status.ClusterID; id != "" && id != j.target.id {
		return fmt.Errorf("ClusterTarget %s reached cluster %s instead of %s: delete it, and join again with the right --server", j.Name, id, j.target.id)
	}
	j.reportf("Source: ClusterTarget %s is Ready, as node %s", j.Name, target.Status.NodeName)
	return nil
}

// settle keeps one of the old and the new access, and deletes the other's Secret.
// A target that worked gets its old access back if the new one does not.
func (j *joiner) settle(ctx context.Context, previous *v1alpha1.ClusterTarget, wanted access, worked bool) error {
	// The join's own time may be up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	old := previous.Spec.KubeconfigSecret
	if worked || !meta.IsStatusConditionTrue(previous.Status.Conditions, v1alpha1.ConditionReady) {
		return j.deleteReplacedKubeconfig(ctx, old, wanted.secret)
	}
	j.reportf("Source: going back to the kubeconfig that worked")
	remembered := override{previous.Annotations[serverAnnotation], previous.Annotations[tlsServerNameAnnotation]}
	if _, err := j.writeTarget(ctx, access{secret: old, asked: remembered}); err != nil {
		return err
	}
	return j.deleteReplacedKubeconfig(ctx, wanted.secret, old)
}

// twinsAmong names the other ClusterTargets for the same cluster. They work, but are rarely meant.
func (j *joiner) twinsAmong(targets []v1alpha1.ClusterTarget) (twins []string) {
	for _, other := range targets {
		if other.Name != j.Name && other.Status.ClusterID == j.target.id {
			twins = append(twins, other.Name)
		}
	}
	return twins
}

// advice suggests the flag that cures a failure, which the proxy reports as text.
func advice(failure string) string {
	switch {
	case strings.Contains(failure, "x509:"):
		return "\nThe source does not accept the certificate at that address. Check --server, or pass a name that the certificate has with --tls-server-name."
	case strings.Contains(failure, "dial tcp"):
		return "\nThe source's pods cannot reach that address. Pass one that they can with --server."
	}
	return ""
}
