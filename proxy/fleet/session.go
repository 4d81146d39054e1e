package fleet

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/apiclient"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/translate"
)

const (
	minReconnect = 250 * time.Millisecond
	maxReconnect = 4 * time.Second
	// costlyReconnect is for a target that sends too much, which each attempt has to read.
	costlyReconnect = 30 * time.Second
)

// Session is one unbroken period of contact with a target. Any failure ends it,
// and the next starts from a fresh list, so nothing that happened in between is
// missed and no backoff delays the recovery.
type Session struct {
	// Node is the name of the virtual node.
	Node string
	// Labels mark the chaperons that this source made through this virtual node.
	// The session sees no others.
	Labels labels.Set

	fleet   *Fleet
	target  *target
	clients *clients
	// kept is how much of its budget the session's informers hold.
	kept atomic.Int64
}

// SessionHandler works with a target while there is a session.
type SessionHandler interface {
	// Open starts the work, to last until ctx ends. It returns the receiver of the
	// session's chaperons, and a function to call once the receiver has had the
	// first list.
	Open(ctx context.Context, session *Session) (receiver cache.ResourceEventHandler, synced func(), err error)
	// Close is called when ctx has ended and the receiver has had its last call.
	Close(session *Session)
}

// Client returns the client for the target's chaperons.
func (s *Session) Client() *apiclient.Client {
	return s.clients.outrigger
}

// Connection returns what other clients for the target are made from.
func (s *Session) Connection() (*rest.Config, *http.Client) {
	return s.clients.config, s.clients.http
}

// StreamConfig returns the way in for a stream. Its connection outlasts the session, and ends
// when the access to the target is withdrawn.
func (s *Session) StreamConfig() *rest.Config {
	config := rest.CopyConfig(s.clients.config)
	config.Dial = s.target.streams.DialContext
	return config
}

// State returns what is known of the target now.
func (s *Session) State() *State {
	return s.fleet.stateOf(s.target)
}

// Member returns the target as it is declared now.
func (s *Session) Member() *Member {
	return &s.fleet.stateOf(s.target).Member
}

// SetStalled says whether offers are going unanswered. The session itself takes
// a stall back when it finds the agent alive.
func (s *Session) SetStalled(stalled bool) {
	if s.fleet.stateOf(s.target).Stalled == stalled {
		return
	}
	s.update(func(state State) State { state.Stalled, state.StalledSince = stalled, time.Now(); return state })
	select {
	case s.target.probeNow <- struct{}{}:
	default:
	}
}

func (s *Session) update(edit func(State) State) {
	s.fleet.update(s.target, edit)
}

// connect runs one session after another until ctx ends.
func (f *Fleet) connect(ctx context.Context, t *target, config *rest.Config) {
	node := f.stateOf(t).Node
	clients, err := newClients(config, f.wrap, f.stateOf(t).limits())
	if err != nil {
		f.update(t, func(s State) State {
			return s.failed(&Problem{ReasonInvalidKubeconfig, "the kubeconfig cannot be used: " + err.Error()}, time.Now())
		})
		return
	}
	ctx = klog.NewContext(ctx, klog.Background().WithValues("node", node))
	for pause := minReconnect; ; pause = min(2*pause, maxReconnect) {
		session := &Session{
			Node:   node,
			Labels: labels.Set{v1alpha1.SourceIDLabel: string(f.sourceID), v1alpha1.SourceNodeLabel: node},
			fleet:  f, target: t, clients: clients,
		}
		if session.run(ctx) {
			pause = minReconnect
		}
		if problem := f.stateOf(t).Problem; problem != nil && problem.Reason == ReasonResponseTooLarge {
			pause = costlyReconnect
		}
		// A connection that has gone silent would be reused for most of a minute.
		clients.dialer.CloseAll()
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// run returns when the session has ended, and reports whether it ever worked.
func (s *Session) run(parent context.Context) (worked bool) {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	s.clients.endSession.Store(&end)
	pulse := &pulse{}
	if err := s.greet(ctx, pulse); err != nil {
		s.ended(parent, err)
		return false
	}

	receiver, synced, err := s.fleet.handler.Open(ctx, s)
	if err != nil {
		s.ended(parent, err)
		return false
	}
	var running sync.WaitGroup
	running.Go(func() { end(s.keepProbing(ctx, pulse)) })
	if listed, err := s.watch(ctx, receiver, &running, end); err != nil {
		end(err)
	} else if worked = cache.WaitFor(ctx, "", listed); worked {
		synced()
		s.update(State.connected)
	}

	<-ctx.Done()
	// First, so that no pod is offered to a target whose chaperons are being dropped.
	s.ended(parent, context.Cause(ctx))
	running.Wait()
	s.fleet.handler.Close(s)
	return worked
}

func (s *Session) ended(parent context.Context, cause error) {
	s.update(func(state State) State {
		if parent.Err() != nil {
			state.Problem = connecting
			return state
		}
		now := time.Now()
		problem := cmp.Or(expiryOf(s.clients.config, cause, now), problemOf(cause))
		if problem.Reason == ReasonUnreachable && s.clients.throttledSince(now.Add(-probeTimeout-time.Second)) {
			problem = busy
		}
		return state.failed(problem, now)
	})
}

// watch starts the session's informers, and tells when the receiver has had the
// first list of chaperons.
func (s *Session) watch(ctx context.Context, receiver cache.ResourceEventHandler, running *sync.WaitGroup, fail context.CancelCauseFunc) (cache.DoneChecker, error) {
	chaperons := cache.NewSharedIndexInformer(s.chaperons(ctx), &v1alpha1.PodChaperon{}, 0, nil)
	registration, err := subscribe(chaperons, receiver, fail)
	if err != nil {
		return nil, err
	}
	summaries := cache.NewSharedIndexInformer(s.Budgeted(ctx, s.Client().Summaries(), trim), &v1alpha1.ClusterSummary{}, 0, nil)
	_, err = subscribe(summaries, cache.ResourceEventHandlerFuncs{
		AddFunc:    s.setSummary,
		UpdateFunc: func(_, summary any) { s.setSummary(summary) },
	}, fail)
	if err != nil {
		return nil, err
	}
	running.Go(func() { chaperons.RunWithContext(ctx) })
	running.Go(func() { summaries.RunWithContext(ctx) })
	return registration.HasSyncedChecker(), nil
}

// greet checks that the cluster has an agent, and is the one that we expect.
func (s *Session) greet(ctx context.Context, pulse *pulse) error {
	ctx, cancel := context.WithTimeout(apiclient.ExpectSmall(ctx), probeTimeout)
	defer cancel()
	// An API server that is starting refuses everyone, and knows no custom resource.
	before := s.fleet.stateOf(s.target).Problem
	starting := before != nil && before.Reason == ReasonUnreachable && !s.clients.isReady(ctx)
	summary, err := s.Client().Summary(ctx)
	switch {
	case apierrors.IsNotFound(err) && !s.clients.isKubernetes(ctx):
		return errors.New("what answers at its address is not a Kubernetes API server")
	case err != nil && starting && !errors.Is(err, apiclient.ErrTooLarge):
		return &Problem{ReasonUnreachable, "the cluster is not ready: " + text.Truncate(err.Error(), text.MaxMessage)}
	case err != nil:
		return err
	}
	if expected := s.fleet.stateOf(s.target).ClusterID; expected != "" && expected != summary.Status.ClusterID {
		return &Problem{ReasonClusterChanged, fmt.Sprintf(
			"the kubeconfig leads to cluster %s, but pods were placed in cluster %s: restore it, or delete this target to give those pods up",
			summary.Status.ClusterID, expected)}
	}
	s.setSummary(summary)
	return s.probe(ctx, pulse)
}

func (s *Session) setSummary(obj any) {
	summary := &obj.(*v1alpha1.ClusterSummary).Status
	s.update(func(state State) State {
		state.reported, state.Summary, state.SummaryAt = summary, translate.SummaryInSourceNames(summary, state.Spec.PodPatch), time.Now()
		return state
	})
}

func subscribe(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler, fail context.CancelCauseFunc) (cache.ResourceEventHandlerRegistration, error) {
	err := informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) && !errors.Is(err, io.EOF) {
			fail(err)
		}
	})
	if err != nil {
		return nil, err
	}
	return informer.AddEventHandler(handler)
}

// trim drops what the source never reads back.
func trim(obj metav1.Object) {
	obj.SetManagedFields(nil)
	if chaperon, ok := obj.(*v1alpha1.PodChaperon); ok {
		chaperon.Labels, chaperon.Status.Conditions = nil, nil
		chaperon.Spec.Template.Raw, chaperon.Spec.Update, chaperon.Spec.Injections = nil, nil, nil
		if status := chaperon.Status.PodStatus; status != nil {
			status.Conditions = slices.Clone(status.Conditions) // Decoding leaves it half empty.
		}
	}
}

// expiryOf names the certificate whose age explains a failure, or returns nil.
func expiryOf(config *rest.Config, cause error, now time.Time) *Problem {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](cause); ok && invalid.Reason == x509.Expired {
		return &Problem{ReasonCertificateExpired, "the cluster's own certificate is valid only from " + invalid.Cert.NotBefore.Format(time.RFC3339) +
			" to " + invalid.Cert.NotAfter.Format(time.RFC3339) + ": renew it, or check the clocks"}
	}
	if own, err := cert.ParseCertsPEM(config.CertData); err == nil && now.After(own[0].NotAfter) {
		return &Problem{ReasonCertificateExpired, "the kubeconfig's client certificate expired at " + own[0].NotAfter.Format(time.RFC3339) + ": renew the Secret"}
	}
	return nil
}

// problemOf says what a failed request means, and what to do about it.
func problemOf(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	cause := text.Truncate(err.Error(), text.MaxMessage)
	switch {
	case errors.Is(err, apiclient.ErrTooLarge):
		return &Problem{ReasonResponseTooLarge, "the cluster sends more than an API server would: check the address in the kubeconfig: " + cause}
	case apierrors.IsUnauthorized(err):
		return &Problem{ReasonUnauthorized, "the cluster rejects the credentials (401): renew the Secret, or run `kubectl outrigger join` again"}
	case apierrors.IsForbidden(err):
		return &Problem{ReasonForbidden, "a permission is missing: check the ClusterSource or Source in that cluster: " + cause}
	case apierrors.IsNotFound(err):
		return &Problem{ReasonAgentMissing, "the cluster has no ClusterSummary: install the chart there with target.enabled=true"}
	default:
		return &Problem{ReasonUnreachable, "the cluster is unreachable: " + cause}
	}
}
