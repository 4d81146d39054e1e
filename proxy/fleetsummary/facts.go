package fleetsummary

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// facts are what one pass reads, once for all namespaces. They share their parts with the caches.
type facts struct {
	targets []target
	// caps are by policy, and the rest by namespace.
	caps   map[string][]v1alpha1.CapStatus
	stored map[string]*v1alpha1.FleetSummary
	lines  map[string][]v1alpha1.LineSummary
	// inUse has an entry for each namespace that has pods: the virtual nodes behind which they are.
	inUse map[string]sets.Set[string]
}

func (p *Publisher) gatherFacts(ctx context.Context) (*facts, error) {
	var policies v1alpha1.ClusterPlacementPolicyList
	var summaries v1alpha1.FleetSummaryList
	shared := client.UnsafeDisableDeepCopy
	targets, err := declared.List(ctx, p.Client, shared)
	if err := errors.Join(err, p.Client.List(ctx, &policies, shared), p.Client.List(ctx, &summaries, shared)); err != nil {
		return nil, err
	}
	f := &facts{caps: map[string][]v1alpha1.CapStatus{}, stored: map[string]*v1alpha1.FleetSummary{}}
	for _, t := range targets {
		// A lister's only error is "not found".
		node, _ := p.nodes.Get(t.Node())
		f.targets = append(f.targets, describe(t, node))
	}
	slices.SortFunc(f.targets, func(a, b target) int { return cmp.Compare(a.Name, b.Name) })
	for _, policy := range policies.Items {
		f.caps[policy.Name] = policy.Status.Caps
	}
	for i := range summaries.Items {
		if summary := &summaries.Items[i]; summary.Name == v1alpha1.FleetSummaryName {
			f.stored[summary.Namespace] = summary
		}
	}
	p.addPods(f)
	return f, nil
}

func (p *Publisher) addPods(f *facts) {
	var waiters []Waiter
	lineIn := make(map[*corev1.Pod]string, len(p.lineIn))
	f.inUse = map[string]sets.Set[string]{}
	for _, namespace := range p.State.Namespaces() {
		nodes := sets.New[string]()
		for _, entry := range p.State.In(namespace) {
			if nodes.Insert(entry.Claim.Node); !protocol.Pending(entry.Pod) {
				continue
			}
			line, parsed := p.lineIn[entry.Pod]
			if !parsed {
				line = LineOf(entry.Pod)
			}
			if lineIn[entry.Pod] = line; line != "" {
				waiters = append(waiters, Waiter{line, placement.RankOf(entry.Pod)})
			}
		}
		f.inUse[namespace] = nodes
	}
	f.lines, p.lineIn = Lines(waiters), lineIn
}

// LineOf returns the line in which a pod has been told that it waits, or "".
func LineOf(pod *corev1.Pod) string {
	if why := protocol.ExplanationOf(pod); why != nil && protocol.Pending(pod) {
		return why.Line
	}
	return ""
}

// audienceOf keeps a namespace busy until its summary shows that its pods have gone.
func (f *facts) audienceOf(namespace string) audience {
	stored := f.stored[namespace]
	disallowed := func(t v1alpha1.TargetSummary) bool { return t.Disallowed }
	if stored == nil || f.inUse[namespace] != nil || len(stored.Status.Lines) > 0 || slices.ContainsFunc(stored.Status.Targets, disallowed) {
		return busy
	}
	return idle
}

// summaryOf returns nil for a namespace that is to have none. A source with no target has none at all, so none outlasts `uninstall`.
func (p *Publisher) summaryOf(namespace *corev1.Namespace, f *facts) *v1alpha1.FleetSummary {
	name := namespace.Name
	if len(f.targets) == 0 || !election.NamespaceEnabled(namespace.Labels) && f.inUse[name] == nil {
		return nil
	}
	summary := &v1alpha1.FleetSummary{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: v1alpha1.FleetSummaryName}}
	summary.Status.Targets = targetsOf(namespace, f.targets, f.inUse[name], p.Allows)
	for _, policy := range p.Governing(name) {
		summary.Status.Policies = append(summary.Status.Policies, v1alpha1.PolicySummary{Name: policy, Caps: f.caps[policy]})
	}
	summary.Status.Lines = f.lines[name]
	return summary
}
