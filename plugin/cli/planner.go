package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/preview"
	"outrigger.dev/outrigger/proxy/state"
)

// planner is a source as it would be with a manifest applied.
type planner struct {
	*survey
	state    *state.State
	policies *policy.Controller
	models   accelerators.Table
	// known has the source's proxy pods, and those that are being planned.
	known      map[cache.ObjectName]*corev1.Pod
	namespaces []corev1.Namespace
	claims     []corev1.PersistentVolumeClaim
	templates  []resourcev1.ResourceClaimTemplate
	rehearsals map[string]*preview.Rehearsal
	now        time.Time
}

// newPlanner takes objects that have their namespaces set. Those that bear on placement take the place of the source's.
func (c *Cluster) newPlanner(ctx context.Context, objects []unstructured.Unstructured) (*planner, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	var (
		own        v1alpha1.PlacementPolicyList
		platform   v1alpha1.ClusterPlacementPolicyList
		namespaces corev1.NamespaceList
		claims     corev1.PersistentVolumeClaimList
		templates  resourcev1.ResourceClaimTemplateList
	)
	for _, list := range []client.ObjectList{&own, &platform, &namespaces, &claims, &templates} {
		if err := c.List(ctx, list); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	p := &planner{survey: s, known: map[cache.ObjectName]*corev1.Pod{}, rehearsals: map[string]*preview.Rehearsal{}, now: time.Now()}
	p.models, err = accelerators.Load("")
	err = errors.Join(err, overlay(&own.Items, "PlacementPolicy", objects, true), overlay(&platform.Items, "ClusterPlacementPolicy", objects, true),
		overlay(&namespaces.Items, "Namespace", objects, false), overlay(&claims.Items, "PersistentVolumeClaim", objects, false),
		overlay(&templates.Items, "ResourceClaimTemplate", objects, true))
	p.namespaces, p.claims, p.templates = namespaces.Items, claims.Items, templates.Items
	p.state = state.New(state.Options{Pod: func(name cache.ObjectName) *corev1.Pod { return p.known[name] }, HasAgent: func(string) bool { return true }}, p.now)
	for _, pod := range s.pods {
		p.add(pod)
	}
	for _, t := range s.targets {
		p.state.MergeScaleUps(t.Node(), t.Status.ScaleUps, p.now)
		for _, accelerator := range t.Status.Accelerators {
			p.models = append(p.models, accelerators.Model{Name: accelerator.Model}) // An operator may have added it.
		}
	}
	p.policies = policy.Snapshot(own.Items, platform.Items, p.namespaces, s.nodes, p.state)
	return p, err
}

// overlay adds a manifest's objects of one kind to those that are stored. Of two with one name, the stored one stays unless it is to be replaced.
func overlay[T any, P interface {
	*T
	metav1.Object
}](stored *[]T, kind string, objects []unstructured.Unstructured, replace bool) error {
	for _, object := range objects {
		if object.GetKind() != kind {
			continue
		}
		var written T
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &written); err != nil {
			return fmt.Errorf("%s is malformed: %w", NameOf(&object), err)
		}
		if existing := find[T, P](*stored, object.GetNamespace(), object.GetName()); existing == nil {
			*stored = append(*stored, written)
		} else if replace {
			*existing = written
		}
	}
	return nil
}

// find returns nil if there is no such object.
func find[T any, P interface {
	*T
	metav1.Object
}](objects []T, namespace, name string) *T {
	for i := range objects {
		if object := P(&objects[i]); object.GetName() == name && cmp.Or(object.GetNamespace(), namespace) == namespace {
			return &objects[i]
		}
	}
	return nil
}

func (p *planner) add(pod *corev1.Pod) {
	p.known[cache.MetaObjectToName(pod)] = pod
	p.state.PodSeen(cache.MetaObjectToName(pod))
}

func (p *planner) rehearsalIn(ctx context.Context, name string) (*preview.Rehearsal, error) {
	if r := p.rehearsals[name]; r != nil {
		return r, nil
	}
	source := &preview.Source{
		Namespace: find(p.namespaces, "", name), State: p.state, Policies: p.policies, Models: p.models,
		Claim:    func(claim string) *corev1.PersistentVolumeClaim { return find(p.claims, name, claim) },
		Template: func(template string) *resourcev1.ResourceClaimTemplate { return find(p.templates, name, template) },
	}
	if source.Namespace == nil {
		return nil, fmt.Errorf("namespace %s does not exist: create it, or name another", name)
	}
	for _, t := range p.targets {
		if node := find(p.nodes, "", t.Node()); node != nil && t.state.Serves(name) {
			source.Targets = append(source.Targets, preview.Target{State: t.state, VirtualNode: node, Closed: t.hasClosed(ctx, name)})
		}
	}
	p.rehearsals[name] = preview.NewRehearsal(source)
	return p.rehearsals[name], nil
}

// podOf returns a new pod as admission would leave it, or nil if it would run in the source.
func (p *planner) podOf(template *corev1.PodTemplateSpec, namespace *corev1.Namespace) (*corev1.Pod, error) {
	pod := (&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}).DeepCopy()
	// No real pod can have the name.
	pod.Name = fmt.Sprintf("(planned %06d)", len(p.known))
	pod.Namespace, pod.UID, pod.CreationTimestamp = namespace.Name, types.UID(pod.Name), metav1.NewTime(p.now)
	if electsAll := namespace.Labels[v1alpha1.ElectAllLabel] == "true"; !election.Wanted(pod) && (!electsAll || !election.Eligible(pod)) {
		return nil, nil
	}
	coredefaults.SetObjectDefaults_Pod(pod)
	profiles := slices.Compact([]string{names.Proxy, cmp.Or(pod.Annotations[v1alpha1.ProfileAnnotation], names.Proxy)})
	if err := election.Elect(pod, profiles); err != nil {
		return nil, err
	}
	p.add(pod)
	return pod, nil
}
