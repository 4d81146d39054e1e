package follow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Reasons of the events on a pod.
const (
	reasonDiffers    = "DiffersInTarget"
	reasonNotCopied  = "NotCopied"
	reasonNotApplied = "NotAppliedInTarget"
)

// unwatchedInterval is how often to look at an object that is not ours, or to try
// again one that was refused.
const unwatchedInterval = 30 * time.Second

// Refusal says that something a pod needs cannot be had in a target.
type Refusal struct {
	Cause error
}

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// record is what came of the last look at an object. It is never modified.
type record struct {
	// original and copy are the versions that were seen, or "" for none. While the
	// watches show the same, there is nothing to do before recheckAt, if that is set.
	original, copy string
	recheckAt      time.Time
	// reason and note are for an event on its users, and refusal keeps new ones away.
	reason, note string
	refusal      *Refusal
	usedAt       time.Time
}

func (o *Outpost) record(k key) *record {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.records[k]
}

func (o *Outpost) setRecord(k key, r record) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.records[k] = &r
}

func (o *Outpost) lock(k key) (unlock func()) {
	id := k.namespace + "/" + k.name
	o.locks.LockKey(id)
	return func() { _ = o.locks.UnlockKey(id) }
}

func (o *Outpost) clientFor(k key) dynamic.ResourceInterface {
	return o.target.Resource(k.kind.resource).Namespace(k.namespace)
}

// ensure makes the copy of an object that a pod needs current.
func (o *Outpost) ensure(ctx context.Context, k key, user *corev1.Pod) (record, error) {
	defer o.lock(k)()
	now, isToken := time.Now(), k.kind == secrets && k.name == TokenName(user)
	if last := o.record(k); last != nil && last.refusal == nil && last.copy == o.copies.version(k) &&
		(isToken || last.original == o.originals.version(k)) && (last.recheckAt.IsZero() || now.Before(last.recheckAt)) {
		r := *last
		r.usedAt = now
		o.setRecord(k, r)
		return r, nil
	}
	// Both watches come first, and a record that is due at once, so that no change is missed.
	o.copies.start(k.kind)
	o.setRecord(k, record{recheckAt: now, usedAt: now})

	var r record
	var original *unstructured.Unstructured
	var err error
	if isToken {
		original, r.recheckAt, err = o.mintToken(ctx, user)
	} else {
		o.originals.start(k.kind)
		original, err = get(ctx, o.Dynamic.Resource(k.kind.resource).Namespace(k.namespace), k.name)
	}
	if err == nil {
		err = o.write(ctx, k, original, &r)
	}
	if refusal := refusalOf(k, err); refusal != nil {
		r, err = record{refusal: refusal, reason: reasonNotCopied, note: refusal.Error(), recheckAt: now.Add(unwatchedInterval)}, nil
	}
	if r.usedAt = now; err == nil {
		o.setRecord(k, r)
	}
	return r, err
}

func refusalOf(k key, err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if apierror.IsRefusal(err) {
		return &Refusal{fmt.Errorf("%s cannot be copied: %w", k, err)}
	}
	return nil
}

// write makes the target's object like the original, which may be nil, unless it is
// not ours. It notes the outcome in r.
func (o *Outpost) write(ctx context.Context, k key, original *unstructured.Unstructured, r *record) error {
	objects := o.clientFor(k)
	existing, err := get(ctx, objects, k.name)
	if err != nil {
		return err
	}
	if original != nil {
		r.original = original.GetResourceVersion()
	}
	switch {
	case existing != nil && !o.owns(existing):
		if _, watched := existing.GetLabels()[v1alpha1.SourceIDLabel]; watched {
			r.copy = existing.GetResourceVersion()
		} else {
			r.recheckAt = time.Now().Add(unwatchedInterval)
		}
		if original != nil && !k.kind.alike(original, existing) {
			r.reason, r.note = reasonDiffers, fmt.Sprintf("it has its own %s, which differs from the source's, and is the one that counts there", k)
		}
		return nil
	case original == nil && existing == nil:
		return nil
	case original == nil:
		return deleteExactly(ctx, objects, existing)
	}

	wanted := k.kind.copyOf(original, existing, o.session.Labels)
	if existing != nil && !equality.Semantic.DeepEqual(wanted, existing) {
		before := existing
		if existing, err = objects.Update(ctx, wanted, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict}); immutable(err) {
			// The original has been replaced, so the copy must be.
			existing, wanted, err = nil, k.kind.copyOf(original, nil, o.session.Labels), deleteExactly(ctx, objects, before)
		}
	}
	if existing == nil && err == nil {
		existing, err = objects.Create(ctx, wanted, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	}
	if err == nil {
		r.copy = existing.GetResourceVersion()
	}
	return err
}

func immutable(err error) bool {
	return apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "immutable") || strings.Contains(err.Error(), "may not change"))
}

// remove deletes a copy, unless a pod has needed it since a time.
func (o *Outpost) remove(ctx context.Context, k key, object metav1.Object, since time.Time) error {
	defer o.lock(k)()
	if r := o.record(k); r != nil && !r.usedAt.Before(since) {
		o.revisit(k.namespace) // Its offer may have been given up since.
		return nil
	}
	// The watch may show the copy for a while yet.
	o.setRecord(k, record{recheckAt: since})
	if err := deleteExactly(ctx, o.clientFor(k), object); !apierrors.IsConflict(err) {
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
