package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/follow"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// create sends an offer: first what the pod needs, and then its chaperon.
func (d *Dispatcher) create(ctx context.Context, l *lane, pod *corev1.Pod, offer *protocol.Offer) error {
	name := cache.MetaObjectToName(pod)
	chaperon, err := d.chaperonFor(l, pod, offer)
	if err != nil {
		d.refused(pod, offer, err)
		return nil
	}
	if !l.admit(name, offer.Chaperon, len(chaperon.Spec.Template.Raw)) {
		return nil
	}
	// This comes second, so that an offer cannot stay counted after it was abandoned.
	if current := d.State.View(name, time.Now()).Offer; current == nil || current.Chaperon != offer.Chaperon {
		l.abandoned(offer.Chaperon)
		return nil
	}

	err = d.send(ctx, l, pod, chaperon)
	if missing := apierror.IsMissingNamespace(err); missing || apierrors.IsForbidden(err) {
		if err = l.outpost.EnterNamespace(ctx, pod.Namespace, missing, func() { l.progressed(offer.Chaperon) }); err == nil {
			err = d.send(ctx, l, pod, chaperon)
		}
	}
	switch _, refused := errors.AsType[*copies.Refusal](err); {
	case err == nil:
		d.State.OfferSent(name, offer.Chaperon)
	case errors.Is(err, copies.ErrEarly):
		l.answered(offer.Chaperon)
		l.queue.AddAfter(name, time.Second)
	case refused, apierror.IsRefusal(err):
		l.answered(offer.Chaperon)
		d.refused(pod, offer, err)
	default:
		return err
	}
	return nil
}

func (d *Dispatcher) send(ctx context.Context, l *lane, pod *corev1.Pod, chaperon *v1alpha1.PodChaperon) error {
	objects, err := l.outpost.Prepare(ctx, pod, chaperon, func() { l.progressed(chaperon.Name) })
	if err != nil {
		return err
	}
	// Last, as each copy can cost a disk.
	claims, err := l.volumes.Bring(ctx, pod, func() bool { return l.progressed(chaperon.Name) })
	if err != nil {
		return err
	}
	// Before the chaperon exists, because the claim may follow at once.
	if standIns := slices.Concat(objects, claims); len(standIns) > 0 {
		d.State.OfferUses(cache.MetaObjectToName(pod), chaperon.Name, standIns)
	}
	return client.IgnoreAlreadyExists(l.session.Client().Create(ctx, chaperon))
}

func (d *Dispatcher) chaperonFor(l *lane, pod *corev1.Pod, offer *protocol.Offer) (*v1alpha1.PodChaperon, error) {
	template, err := translate.Template(pod)
	if err != nil {
		return nil, err
	}
	offer.Adaptation.ApplyTo(template)
	if token := follow.TokenName(pod); token != "" && !l.session.Member().Spec.Self {
		if d.Follower.SourceAPI == nil {
			return nil, follow.ErrNoSourceAPI
		}
		translate.UseSourceAPI(template, d.Follower.SourceAPI, token)
	}
	revision := translate.Revision(pod)
	if translate.NeedsUpdate(pod) {
		revision = ""
	}
	origins := election.OriginsOf(pod)
	encoded, err := translate.Encode(template)
	return &v1alpha1.PodChaperon{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: offer.Chaperon, Labels: l.session.Labels},
		Spec: v1alpha1.PodChaperonSpec{
			Source:       v1alpha1.SourcePod{ClusterName: d.ClusterName, PodName: pod.Name, PodUID: pod.UID},
			Template:     runtime.RawExtension{Raw: encoded},
			WhenFull:     offer.WhenFull,
			Gang:         offer.Gang,
			Provisioning: offer.Provisioning,
			PodPatch:     offer.Adaptation.Patch,
			Revision:     revision,

			NodeName:       origins.NodeName,
			ReadinessGated: len(pod.Spec.ReadinessGates) > 0,
			PriorityClass:  d.priorityClassOf(&template.Spec, origins.OwnPriorityClass),
			RuntimeClass:   d.runtimeClassOf(&template.Spec),
			Injections:     origins.Injections,

			UnderNetworkPolicies: !l.session.Member().Spec.Self && l.session.State().Summary.Protects,
		},
	}, err
}

// refused ends an offer that never became a chaperon.
func (d *Dispatcher) refused(pod *corev1.Pod, offer *protocol.Offer, cause error) {
	offerEnded(protocol.View{Pod: pod, Offer: offer, Now: time.Now()}, offer.Node, offer.Chaperon, v1alpha1.ReasonRefused)
	d.State.OfferRefused(cache.MetaObjectToName(pod), offer, cause, time.Now())
}
