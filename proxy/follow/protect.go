package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/follow/isolation"
	"outrigger.dev/outrigger/proxy/protocol"
)

// protection is what the NetworkPolicies and PodDisruptionBudgets of a namespace come to in a target.
// Their copies have names of their own, as the target often has the same manifests, and so may another source.
type protection struct {
	// copies are in the order in which to write them.
	copies  []protective
	remarks []remark
	// refusals say why a pod that has yet to start must not start there.
	refusals map[*corev1.Pod]*copies.Refusal
}

type protective struct {
	copies.Ref
	use
}

// guarded is a pod that is offered to the target, or placed there.
type guarded struct {
	*corev1.Pod
	// delegate has the labels that it gets there.
	delegate labels.Set
	// ownBudget is set if one of the target's own budgets selects it there.
	ownBudget bool
}

// protect makes the protective copies in a namespace current. The offered pod may be nil.
func (o *Outpost) protect(ctx context.Context, s *site, namespace string, offered *corev1.Pod) (*protection, error) {
	// This request comes before the lock, so that the pods of a burst do not wait for each other's.
	ownPolicies := sync.OnceValues(func() ([]*networkingv1.NetworkPolicy, error) { return o.ownPolicies(ctx, s, namespace) })
	look := func() (around *surroundings, pods []guarded, own []*networkingv1.NetworkPolicy, err error) {
		around = o.surroundingsIn(namespace)
		pods = o.guardedIn(namespace, around, offered)
		if o.terms().protects && slices.ContainsFunc(pods, func(pod guarded) bool { return len(around.policiesOf(pod.Pod)) > 0 }) {
			own, err = ownPolicies()
		}
		return around, pods, own, err
	}
	if _, _, _, err := look(); err != nil {
		return nil, err
	}
	// The copies depend on all the pods and policies, so the last to write must be the last to have looked at those.
	unlock, err := o.locks.lock(ctx, copies.Ref{Kind: copies.NetworkPolicies, Namespace: namespace})
	if err != nil {
		return nil, err
	}
	defer unlock()
	began := time.Now()
	around, pods, own, err := look()
	if err != nil {
		return nil, err
	}
	p := o.planProtection(pods, around, own, began)
	for _, c := range p.copies {
		if c.Kind == copies.Budgets {
			o.queue.AddAfter(namespace, began.Truncate(copies.BudgetRenewal).Add(copies.BudgetRenewal).Sub(began))
			// Its numbers change with each pod of a burst, and no offer need wait for those.
			if last, _ := s.record(c.Ref); offered != nil && last.ours && last.refusal == nil {
				continue
			}
		}
		r, ensureErr := o.ensure(ctx, s, c.Ref, c.use)
		err = errors.Join(err, ensureErr)
		if r.refusal != nil {
			o.queue.AddAfter(namespace, unwatchedInterval)
			p.refuse(c.pods, r.refusal, c.made.from, r.reason)
		}
	}
	for ref, object := range o.removable(s) {
		switch {
		case err != nil, !ref.Kind.Protective(), slices.ContainsFunc(p.copies, func(c protective) bool { return c.Ref == ref }):
		case o.hasOriginal(ref, around) && o.State.Lingers(o.session.Node, namespace):
			o.queue.AddAfter(namespace, lingeringInterval)
		default:
			err = o.remove(ctx, s, ref, object, began)
		}
	}
	return p, err
}

// lingeringInterval is how often to see whether the delegates have stopped that outlive their proxy pods.
const lingeringInterval = 2 * time.Second

// hasOriginal reports whether a copy is that of a NetworkPolicy which the source still has.
func (o *Outpost) hasOriginal(ref copies.Ref, around *surroundings) bool {
	return ref.Kind == copies.NetworkPolicies && slices.ContainsFunc(around.policies, func(original *networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(append([]networkingv1.PolicyType{""}, original.Spec.PolicyTypes...), func(part networkingv1.PolicyType) bool {
			return o.policyName(original, part) == ref.Name
		})
	})
}

// policyName names a policy's copy, or the part of it for one direction.
func (o *Outpost) policyName(original *networkingv1.NetworkPolicy, part networkingv1.PolicyType) string {
	return names.Derived(original.Name, o.session.Labels.String(), string(part))
}

// ownPolicies reads live, as a pod must not start on an old look at them. The watch tells of later changes.
func (o *Outpost) ownPolicies(ctx context.Context, s *site, namespace string) (own []*networkingv1.NetworkPolicy, _ error) {
	s.copies.start(copies.NetworkPolicies)
	list, err := o.clientset.NetworkingV1().NetworkPolicies(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("its NetworkPolicies cannot be read: %w", err)
	}
	for i := range list.Items {
		if policy := &list.Items[i]; !o.owns(policy) {
			own = append(own, policy)
		}
	}
	return own, nil
}

// guardedIn returns the pods that a policy or a budget selects.
func (o *Outpost) guardedIn(namespace string, around *surroundings, offered *corev1.Pod) (found []guarded) {
	if len(around.policies)+len(around.budgets) == 0 {
		return nil
	}
	pods := o.users(o.session.Node, namespace)
	if offered != nil {
		pods = append(slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == offered.UID }), offered)
	}
	for _, pod := range slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !around.protects(pod) }) {
		spec := v1alpha1.PodChaperonSpec{PodPatch: o.session.Member().Spec.PodPatch, UnderNetworkPolicies: true}
		var ownBudget bool
		if claim := protocol.ClaimOf(pod); claim != nil && claim.Node == o.session.Node && pod != offered {
			view := o.State.View(cache.MetaObjectToName(pod), time.Time{})
			if chaperon := view.Claimed(claim); chaperon != nil {
				spec, ownBudget = chaperon.Spec, chaperon.Status.UnderOwnBudget
			}
		}
		delegate := labels.Merge(pod.Labels, nil)
		if spec.PodPatch != nil {
			delegate = labels.Merge(delegate, spec.PodPatch.Labels)
		}
		if delegate = labels.Merge(delegate, o.session.Labels); spec.UnderNetworkPolicies {
			delegate[v1alpha1.NetworkPoliciesLabel] = "true"
		}
		found = append(found, guarded{pod, delegate, ownBudget})
	}
	return found
}

func (o *Outpost) planProtection(pods []guarded, around *surroundings, own []*networkingv1.NetworkPolicy, now time.Time) *protection {
	p := &protection{refusals: map[*corev1.Pod]*copies.Refusal{}}
	for _, policy := range around.policies {
		if selected := p.selected(pods, policy, &policy.Spec.PodSelector, o.terms().protects); len(selected) > 0 {
			o.planPolicy(p, policy, selected, own)
		}
	}
	for _, budget := range around.budgets {
		if selected := p.selected(pods, budget, budget.Spec.Selector, o.terms().protects); len(selected) > 0 {
			p.add(copies.Budgets, budgetFor(budget, selected, o.session.Labels, now), budget, podsOf(selected))
		}
	}
	for _, pod := range pods {
		if wider, direction := isolation.Wider(pod.delegate, around.policies, own); wider != nil && pod.delegate.Has(v1alpha1.NetworkPoliciesLabel) {
			p.refuse([]*corev1.Pod{pod.Pod}, copies.Refuse("its own NetworkPolicy %s allows the pod more %s than the source's do: narrow that one, or widen the source's",
				wider.Name, strings.ToLower(string(direction))), around.policiesOf(pod.Pod)[0], reasonDiffers)
		}
	}
	return p
}

// selected returns the pods of an original that its copy can protect, and refuses the others.
func (p *protection) selected(pods []guarded, original client.Object, selector *metav1.LabelSelector, targetProtects bool) (selected []guarded) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	for _, pod := range pods {
		var cause string
		switch _, isPolicy := original.(*networkingv1.NetworkPolicy); {
		case err != nil:
			continue
		case !parsed.Matches(labels.Set(pod.Labels)):
			if isPolicy && parsed.Matches(pod.delegate) {
				p.refuse([]*corev1.Pod{pod.Pod}, copies.Refuse("%s would apply there, by a label of the Target's podPatch", describe(original)), original, reasonDiffers)
			}
			continue
		case !targetProtects:
			cause = "upgrade Outrigger there"
		case !parsed.Matches(pod.delegate):
			cause = "the Target's podPatch changes a label that it selects by"
		case isPolicy && !pod.delegate.Has(v1alpha1.NetworkPoliciesLabel):
			cause = "the pod is older than the release in which they began to follow, so it is left as it was until you replace it"
		default:
			selected = append(selected, pod)
			continue
		}
		p.refuse([]*corev1.Pod{pod.Pod}, copies.Refuse("%s does not apply there: %s", describe(original), cause), original, reasonNotApplied)
	}
	return selected
}

func (o *Outpost) planPolicy(p *protection, original *networkingv1.NetworkPolicy, selected []guarded, own []*networkingv1.NetworkPolicy) {
	namespaces, _ := o.Informers.Core().V1().Namespaces().Lister().List(labels.Everything()) // Listing a cache cannot fail.
	terms := isolation.Terms{
		Marks: labels.Merge(o.session.Labels, labels.Set{v1alpha1.NetworkPoliciesLabel: "true"}), Own: own,
		// A tenant's target is not told the names of other teams.
		Namespaces: slices.DeleteFunc(namespaces, func(n *corev1.Namespace) bool {
			return n.Name != metav1.NamespaceSystem && !o.session.Member().Serves(n.Name)
		}),
	}
	if patch := o.session.Member().Spec.PodPatch; patch != nil {
		terms.Patched = patch.Labels
	}
	for _, pod := range selected {
		terms.Delegates = append(terms.Delegates, pod.delegate)
	}
	plan, pods := isolation.Of(original, terms), podsOf(selected)
	add := func(spec networkingv1.NetworkPolicySpec, part networkingv1.PolicyType) {
		name := o.policyName(original, part)
		p.add(copies.NetworkPolicies, &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: original.Namespace, Name: name}, Spec: spec}, original, pods)
	}
	// The rest comes first, so that those delegates are never without their rules.
	for _, yield := range plan.Yields {
		concerned := slices.Clone(selected)
		if yield.Rest != nil {
			add(*yield.Rest, yield.Direction)
			concerned = slices.DeleteFunc(concerned, func(pod guarded) bool { return copies.Chooses(&yield.Rest.PodSelector, pod.delegate) })
		}
		p.remarks = append(p.remarks, remark{original, podsOf(concerned), reasonOwnPolicy, fmt.Sprintf(
			"%s allows no %s there for the pods that the cluster's own NetworkPolicy %s selects, as the two would add up: ask its administrator to allow what they need",
			describe(original), strings.ToLower(string(yield.Direction)), yield.To)})
	}
	add(plan.Copy, "")
	if plan.NamesPods {
		p.remarks = append(p.remarks, remark{original, pods, reasonPeersShut,
			describe(original) + " admits, of the pods that it names, only those that run in the same target: add an ipBlock with the addresses of those in other clusters or, for callers that come through an entry, of the target's own nodes"})
	}
}

// budgetFor returns a budget that allows no more evictions in a target than the source's does in all.
func budgetFor(original *policyv1.PodDisruptionBudget, pods []guarded, marks labels.Set, now time.Time) *policyv1.PodDisruptionBudget {
	needed := max(original.Status.ExpectedPods, int32(len(pods)))
	if allowed := original.Status.DisruptionsAllowed; allowed > 0 && original.Status.ObservedGeneration == original.Generation {
		ready := slices.DeleteFunc(slices.Clone(pods), func(pod guarded) bool {
			return pod.ownBudget || pod.DeletionTimestamp != nil || !podstatus.IsTrue(&pod.Status, corev1.PodReady)
		})
		needed = max(0, int32(len(ready))-allowed)
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: original.Namespace, Name: names.Derived(original.Name, marks.String()),
			Annotations: map[string]string{copies.RenewedAnnotation: now.Truncate(copies.BudgetRenewal).UTC().Format(time.RFC3339)},
		},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:     copies.Narrowed(original.Spec.Selector, labels.Merge(marks, labels.Set{v1alpha1.BudgetLabel: v1alpha1.BudgetOfSource})),
			MinAvailable: new(intstr.FromInt32(needed)), UnhealthyPodEvictionPolicy: original.Spec.UnhealthyPodEvictionPolicy,
		},
	}
}

func (p *protection) add(kind copies.Kind, object, from client.Object, pods []*corev1.Pod) {
	ref, m := newMade(kind, object, from)
	p.copies = append(p.copies, protective{ref, use{pods: pods, made: m}})
}

func (p *protection) refuse(pods []*corev1.Pod, refusal *copies.Refusal, original client.Object, reason string) {
	for _, pod := range pods {
		p.refusals[pod] = refusal
	}
	p.remarks = append(p.remarks, remark{original, pods, reason, refusal.Error()})
}

func podsOf(all []guarded) (pods []*corev1.Pod) {
	for _, pod := range all {
		pods = append(pods, pod.Pod)
	}
	return pods
}
