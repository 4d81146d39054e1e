package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/translate"
)

// survey is the fleet as the proxy would know it.
type survey struct {
	targets []surveyed
	nodes   []corev1.Node
	pods    []*corev1.Pod
	// notes name the targets whose summary is missing.
	notes []string
}

type surveyed struct {
	declared.Target
	state *fleet.State
	// asSource is the target as the source sees it, or nil if it cannot be reached so from here.
	asSource *Cluster
}

// hasClosed reports whether the target is known to keep the source out of a namespace.
func (t *surveyed) hasClosed(ctx context.Context, namespace string) bool {
	denies := func(action authorizationv1.ResourceAttributes) bool {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action}}
		return t.asSource.Create(ctx, review) == nil && !review.Status.Allowed
	}
	return t.asSource != nil && denies(authorizationv1.ResourceAttributes{Verb: "create", Group: v1alpha1.GroupVersion.Group, Resource: "podchaperons", Namespace: namespace}) &&
		denies(authorizationv1.ResourceAttributes{Verb: "create", Resource: "namespaces"})
}

// survey asks each target for its summary, from this machine.
func (c *Cluster) survey(ctx context.Context) (*survey, error) {
	var nodes corev1.NodeList
	targets, err := c.targets(ctx, "")
	if err == nil {
		err = c.List(ctx, &nodes, client.HasLabels{v1alpha1.VirtualNodeLabel})
	}
	s := &survey{targets: make([]surveyed, len(targets)), nodes: nodes.Items}
	if err == nil {
		s.pods, err = c.proxyPods(ctx, "")
	}
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("this command reads the whole fleet, which you may not: ask your platform team, or see `kubectl outrigger status` (%w)", err)
	} else if err != nil {
		return nil, err
	}
	errs := make([]error, len(targets))
	var asking sync.WaitGroup
	for i, t := range targets {
		state := &fleet.State{SummaryAt: time.Now(), Member: fleet.Member{
			Node: t.Node(), Name: t.GetName(), Namespace: t.GetNamespace(), Labels: t.GetLabels(), Spec: *t.Spec, Accelerators: t.Status.Accelerators,
		}}
		if ready := readyOf(t); ready.Status != metav1.ConditionTrue {
			state.Problem = &fleet.Problem{Reason: ready.Reason, Message: ready.Message}
		}
		s.targets[i] = surveyed{Target: t, state: state}
		asking.Go(func() { state.Summary, errs[i] = c.summaryOf(ctx, &s.targets[i]) })
	}
	asking.Wait()
	for i, err := range errs {
		if err != nil {
			s.notes = append(s.notes, fmt.Sprintf("Only the declared pools of %s are known, as its summary cannot be read from here: %v", targets[i], err))
		}
	}
	return s, nil
}

func (c *Cluster) summaryOf(ctx context.Context, t *surveyed) (*v1alpha1.ClusterSummaryStatus, error) {
	if t.state.Problem != nil {
		return nil, errors.New(t.state.Problem.Message)
	}
	there, asSource, err := c.reach(ctx, t.Target)
	if err != nil {
		return nil, err
	}
	if asSource {
		t.asSource = there
	}
	var summary v1alpha1.ClusterSummary
	if err := there.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterSummaryName}, &summary); err != nil {
		return nil, err
	}
	return translate.SummaryInSourceNames(&summary.Status, t.Spec.PodPatch), nil
}

func printNotes(t *Terminal, notes []string) {
	for _, note := range notes {
		_, _ = fmt.Fprintln(t.Err, t.paint(cell{text: note}))
	}
}
