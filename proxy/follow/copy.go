package follow

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/expose"
	"outrigger.dev/outrigger/proxy/follow/exposure"
)

// unwatchedInterval is how often to look at an object that is not ours, or to try
// again one that was refused.
const unwatchedInterval = 30 * time.Second

// watchLag is how long a watch may take to show what a request has found.
const watchLag = time.Second

// use is why an object is wanted in a target.
type use struct {
	// pods need it. A published copy may have none.
	pods []*corev1.Pod
	// made, unless it is nil, takes the place of an original. It may be the entry of the Service that it is made from.
	made    *made
	isEntry bool
	// backends, for an Ingress or a ServiceExport, are the Services there that are our copies.
	backends sets.Set[string]
	// offering is set while one of the pods is about to be offered.
	offering bool
}

func (u use) bound() bool {
	return slices.ContainsFunc(u.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

// record is what came of the last look at an object.
type record struct {
	// original and copy are the versions that were seen, or "" for none. While the watches show
	// the same, and the terms are the same, there is nothing to do before recheckAt, if that is set.
	original, copy string
	terms          terms
	backends       sets.Set[string]
	recheckAt      time.Time
	// ours is set if the target has our copy, and standIn if it has its own object, which pods use.
	ours, standIn bool
	// early is set if the copy is to be published once a delegate is bound.
	early bool
	// entry is where an entry is reached, or nil if that is not known.
	entry *expose.Entry
	// reason and note are for an event on its users, and refusal keeps new ones away.
	reason, note string
	refusal      *copies.Refusal
	// lookedAt is when the look ended.
	lookedAt, usedAt time.Time
}

func (r *record) refuse(reason string, refusal *copies.Refusal) {
	r.refusal, r.reason, r.note = refusal, reason, refusal.Error()
}

// holdsFor reports whether another look would find nothing new, unless a watch says otherwise.
func (r *record) holdsFor(u use, current terms, now time.Time) bool {
	// No watch shows the target's own objects, and a pod must not start on an old look at one.
	stale := r.refusal != nil || r.standIn && u.offering || r.early && u.bound() || !r.recheckAt.IsZero() && !now.Before(r.recheckAt)
	return !stale && r.terms.equal(current) && r.backends.Equal(u.backends)
}

// agrees reports whether a watch shows the version that the look found. For an offer it is enough that the
// watch has yet to show the object, or each pod of a burst would read again what the first has just copied.
// A pass makes no such allowance, so it finds an object that has gone meanwhile.
func (r *record) agrees(found, watched string, u use, now time.Time) bool {
	return found == watched || u.offering && watched == "" && now.Sub(r.lookedAt) < watchLag
}

func (o *Outpost) clientFor(ref copies.Ref) dynamic.ResourceInterface {
	return o.target.Resource(ref.Kind.Resource).Namespace(ref.Namespace)
}

// ensure makes the copy of an object current.
func (o *Outpost) ensure(ctx context.Context, s *site, ref copies.Ref, u use) (record, error) {
	unlock, err := o.locks.lock(ctx, ref)
	if err != nil {
		return record{}, err
	}
	defer unlock()
	now, current := time.Now(), o.terms()
	isToken := ref.Kind == copies.Secrets && len(u.pods) > 0 && ref.Name == TokenName(u.pods[0])
	last, known := s.record(ref)
	if known && last.holdsFor(u, current, now) && last.agrees(last.copy, s.copies.version(ref), u, now) &&
		(isToken || last.agrees(last.original, o.originalVersion(ref, u), u, now)) {
		last.usedAt = now
		s.setRecord(ref, last)
		return last, nil
	}
	// Both watches come first, and a record that is due at once, so that no change is missed.
	s.copies.start(ref.Kind)
	s.setRecord(ref, record{recheckAt: now, usedAt: now, ours: last.ours})

	r := record{terms: current, backends: u.backends, usedAt: now}
	var original *unstructured.Unstructured
	switch {
	case u.made != nil:
		original = u.made.object
	case isToken:
		original, r.recheckAt, err = o.mintToken(ctx, u.pods[0])
	default:
		o.originals.start(ref.Kind)
		original, err = get(ctx, o.Dynamic.Resource(ref.Kind.Resource).Namespace(ref.Namespace), ref.Name)
	}
	if err == nil {
		err = o.write(ctx, ref, original, u, &r)
	}
	if refusal := copies.RefusalOf(ref, err); refusal != nil {
		// No offer has been made in an offered Service's namespace, to find that out first.
		if u.made != nil && u.made.surveyed && apierrors.IsForbidden(err) && o.isClosed(ctx, ref.Namespace) {
			refusal = copies.Refuse("%s", opening.Closed(ref.Namespace))
		}
		r.refuse(reasonNotCopied, refusal)
		r.recheckAt, err = now.Add(unwatchedInterval), nil
	}
	if err != nil {
		return r, err
	}
	r.lookedAt = time.Now()
	s.setRecord(ref, r)
	switch {
	case original == nil, !kinds[ref.Kind].accessory, r.reason == "", r.note == last.note:
	case u.made != nil:
		o.warn(u.made.from, nil, r.reason, r.note)
	default:
		o.warn(original, nil, r.reason, r.note)
	}
	return r, nil
}

func (o *Outpost) originalVersion(ref copies.Ref, u use) string {
	if u.made != nil {
		return u.made.object.GetResourceVersion()
	}
	return o.originals.version(ref)
}

// write makes the target's object what the original, which may be nil, calls for, unless it is
// not ours. It notes the outcome in r.
func (o *Outpost) write(ctx context.Context, ref copies.Ref, original *unstructured.Unstructured, u use, r *record) error {
	existing, err := get(ctx, o.clientFor(ref), ref.Name)
	if err != nil {
		return err
	}
	if original != nil {
		r.original = original.GetResourceVersion()
	}
	if existing != nil && !o.owns(existing) {
		if adoptable, err := o.adoptable(ctx, ref, original, existing, r.terms); !adoptable {
			o.noteForeign(ref, original, existing, r)
			return err
		}
	}
	plan, err := o.plan(ref, original, existing, u, r.terms)
	if err != nil {
		return err
	}
	if r.ours, r.early = existing != nil, plan.Early; plan.Withheld != "" {
		r.reason, r.note = reasonNotPublished, fmt.Sprintf("%s is not published there: %s", ref, plan.Withheld)
	}
	if plan.Object == nil {
		if r.ours = false; existing != nil {
			err = deleteExactly(ctx, o.clientFor(ref), existing)
		}
		if err == nil && original != nil && !kinds[ref.Kind].accessory {
			return copies.Refuse("%s stays in the source, by its annotation %s, and that cluster has none of its own", ref, v1alpha1.FollowAnnotation)
		}
		return err
	}
	stored, err := o.store(ctx, ref, plan, existing, r.terms)
	if err != nil {
		return err
	}
	r.ours, r.copy = true, stored.GetResourceVersion()
	if u.isEntry {
		return readEntry(ctx, u.made.from.(*corev1.Service), stored, r)
	}
	return nil
}

// adoptable reports whether an object is another source's copy that would do for ours, and that
// source has no pod in the namespace. It may be gone for good, and then nobody would keep the copy current.
func (o *Outpost) adoptable(ctx context.Context, ref copies.Ref, original, theirs *unstructured.Unstructured, t terms) (bool, error) {
	if kinds[ref.Kind].accessory || ref.Kind.Protective() || !copies.Is(theirs) || staysHome(original) {
		return false, nil
	}
	if alike := JudgeStandIn(ref, original, theirs, t.excludedKeys) == nil; !alike {
		return false, nil
	}
	maker := labels.Set{v1alpha1.SourceIDLabel: theirs.GetLabels()[v1alpha1.SourceIDLabel]}
	found, err := o.metadata.Resource(v1alpha1.GroupVersion.WithResource("podchaperons")).Namespace(ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: maker.String(), Limit: 1})
	return err == nil && len(found.Items) == 0, err
}

// noteForeign notes what follows from an object that has the original's name, and is not our copy.
func (o *Outpost) noteForeign(ref copies.Ref, original, theirs *unstructured.Unstructured, r *record) {
	source, watched := theirs.GetLabels()[v1alpha1.SourceIDLabel]
	if watched {
		r.copy = theirs.GetResourceVersion()
	}
	// Another source's last pod goes with no event for us.
	r.recheckAt = time.Now().Add(unwatchedInterval)
	switch k := kinds[ref.Kind]; {
	case !k.accessory:
		r.standIn = !copies.Is(theirs)
		if refusal := JudgeStandIn(ref, original, theirs, r.terms.excludedKeys); refusal != nil {
			r.refuse(reasonDiffers, refusal)
		}
	case copies.Is(theirs) && source == o.session.Labels[v1alpha1.SourceIDLabel]:
		r.ours = true // Another Target of this source leads to the same cluster.
	case original != nil && !k.alike(original, theirs):
		r.reason, r.note = reasonDiffers, fmt.Sprintf("it has its own %s, which differs from the source's, and is the one that counts there", ref)
	}
}

func (o *Outpost) plan(ref copies.Ref, original, existing *unstructured.Unstructured, u use, t terms) (exposure.Plan, error) {
	asked := exposure.Terms{SourceID: o.session.Labels[v1alpha1.SourceIDLabel], Forbidden: !t.allowPublishing, Cloud: t.cloud, Bound: u.bound(), Backends: u.backends}
	switch {
	case original == nil || staysHome(original):
		return exposure.Plan{}, nil
	case u.isEntry && existing != nil:
		entry, err := withLanesOf(existing, u.made)
		return exposure.Plan{Object: entry, Internal: original.GetAnnotations()}, err
	case u.made != nil:
		replace := ref.Kind == copies.Services && existing != nil && exposure.Headless(existing) != exposure.Headless(original)
		return exposure.Plan{Object: original, Internal: original.GetAnnotations(), Published: u.made.surveyed, Replace: replace}, nil
	case ref.Kind == copies.ServiceExports:
		return exposure.OfExport(original, asked), nil
	case ref.Kind == copies.Services:
		return exposure.OfService(original, existing, asked), nil
	case ref.Kind == copies.Ingresses:
		return exposure.OfIngress(original, existing, asked)
	default:
		return exposure.Plan{Object: original}, nil
	}
}

// store creates or updates a copy, or replaces one whose original has been replaced.
func (o *Outpost) store(ctx context.Context, ref copies.Ref, plan exposure.Plan, existing *unstructured.Unstructured, t terms) (*unstructured.Unstructured, error) {
	marks, err := o.marksFor(ctx, plan.Published)
	if err != nil {
		return nil, err
	}
	marks.Implied = plan.Internal
	k, objects, excluded := kinds[ref.Kind], o.clientFor(ref), slices.Concat(t.excludedKeys, plan.ExcludedKeys)
	if existing != nil && !plan.Replace {
		wanted := k.copyOf(plan.Object, existing, marks, excluded)
		if equality.Semantic.DeepEqual(wanted, existing) {
			return existing, nil
		}
		if updated, err := objects.Update(ctx, wanted, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict}); !k.needsReplacing(err) {
			return updated, err
		}
	}
	create := func(dryRun ...string) (*unstructured.Unstructured, error) {
		return objects.Create(ctx, k.copyOf(plan.Object, nil, marks, excluded), metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	}
	if existing != nil {
		// A successor that would be refused is no reason to lose the copy, unless that is too exposed.
		if _, err := create(metav1.DryRunAll); client.IgnoreAlreadyExists(err) != nil && !plan.Replace {
			return nil, err
		}
		if err := deleteExactly(ctx, objects, existing); err != nil {
			return nil, err
		}
	}
	return create()
}

func (o *Outpost) marksFor(ctx context.Context, published bool) (copies.Marks, error) {
	marks := copies.Marks{Labels: labels.Merge(o.session.Labels, labels.Set{copies.PublishedLabel: ""}), Annotations: labels.Set{copies.PublisherAnnotation: ""}}
	if !published {
		return marks, nil
	}
	self, err := o.whoAmI(ctx)
	marks.Labels[copies.PublishedLabel], marks.Annotations[copies.PublisherAnnotation] = "true", self.String()
	return marks, err
}

// remove deletes a copy, unless a pod has needed it since a time.
func (o *Outpost) remove(ctx context.Context, s *site, ref copies.Ref, object metav1.Object, since time.Time) error {
	unlock, err := o.locks.lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	if r, known := s.record(ref); known && !r.usedAt.Before(since) {
		o.revisit(ref.Namespace) // Its offer may have been given up since.
		return nil
	}
	// The watch may show the copy for a while yet.
	s.setRecord(ref, record{recheckAt: since})
	if err := deleteExactly(ctx, o.clientFor(ref), object); !apierrors.IsConflict(err) {
		return err
	}
	return nil // It has changed, which brings another pass.
}

// deleteExactly spares an object that has changed, as it may no longer be ours.
func deleteExactly(ctx context.Context, objects dynamic.ResourceInterface, object metav1.Object) error {
	preconditions := &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return client.IgnoreNotFound(objects.Delete(ctx, object.GetName(), metav1.DeleteOptions{Preconditions: preconditions}))
}

// get returns nil for an object that does not exist.
func get(ctx context.Context, objects dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	object, err := objects.Get(ctx, name, metav1.GetOptions{})
	return object, client.IgnoreNotFound(err)
}
