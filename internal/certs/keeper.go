// Package certs keeps a webhook's serving certificate in a Secret, and the
// API server's trust in it current. Every replica does so, and conditional
// updates make them agree.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"

	"outrigger.dev/outrigger/internal/names"
)

const (
	syncTimeout = 10 * time.Second
	minRetry    = 100 * time.Millisecond
	maxRetry    = 5 * time.Second
)

// Options says where the webhook is.
type Options struct {
	// Namespace holds the webhook's Service and Secret.
	Namespace string
	Webhook   names.Webhook
}

// Keeper holds the certificate that this replica serves.
type Keeper struct {
	client    kubernetes.Interface
	log       logr.Logger
	namespace string
	webhook   names.Webhook
	host      string

	inService atomic.Pointer[pair]
	trusted   atomic.Pointer[trust]
}

// Setup adds a Keeper to mgr. It runs on every replica.
func Setup(mgr ctrl.Manager, opts Options) (*Keeper, error) {
	if opts.Namespace == "" {
		return nil, errors.New("the namespace of the webhook's Service and Secret is not set")
	}
	client, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	k := &Keeper{
		client:    client,
		log:       mgr.GetLogger().WithName("certs"),
		namespace: opts.Namespace,
		webhook:   opts.Webhook,
		host:      opts.Webhook.Service + "." + opts.Namespace + ".svc",
	}
	k.trusted.Store(&trust{})
	return k, mgr.Add(k)
}

// GetCertificate is for a tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p := k.inService.Load()
	if p == nil {
		return nil, fmt.Errorf("no certificate has been loaded from Secret %s/%s yet", k.namespace, k.webhook.Secret)
	}
	return &p.Certificate, nil
}

// Ready is a healthz.Checker. It passes when the API server would accept this
// replica's certificate.
func (k *Keeper) Ready(*http.Request) error {
	if _, err := k.GetCertificate(nil); err != nil {
		return err
	}
	p := k.inService.Load()
	if time.Now().After(p.Leaf.NotAfter) {
		return fmt.Errorf("the certificate has expired, and Secret %s/%s has not been renewed", k.namespace, k.webhook.Secret)
	}
	if !k.trusted.Load().covers(p) {
		return fmt.Errorf("MutatingWebhookConfiguration %s does not trust the certificate yet", k.webhook.Configuration)
	}
	return nil
}

// NeedLeaderElection is false: every replica serves the webhook.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start keeps the certificate until ctx ends. No failure stops it.
func (k *Keeper) Start(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	changed := make(chan struct{}, 1)
	watches.Go(func() {
		watch(ctx, k.client.CoreV1().RESTClient(), "secrets", k.namespace, k.webhook.Secret, &corev1.Secret{}, changed)
	})
	watches.Go(func() {
		watch(ctx, k.client.AdmissionregistrationV1().RESTClient(), "mutatingwebhookconfigurations", "", k.webhook.Configuration,
			&admissionv1.MutatingWebhookConfiguration{}, changed)
	})

	retry, lastFailure := minRetry, ""
	for {
		wait, err := k.sync(ctx)
		if err == nil {
			retry, lastFailure = minRetry, ""
		} else {
			wait, retry = retry, min(2*retry, maxRetry)
			// A conflict is another replica doing the same work.
			if ctx.Err() == nil && !apierrors.IsConflict(err) && err.Error() != lastFailure {
				lastFailure = err.Error()
				k.log.Error(err, "Cannot keep the webhook's certificate; will retry")
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// watch signals every change to one object, until ctx ends.
func watch(ctx context.Context, client rest.Interface, resource, namespace, name string, kind runtime.Object, changed chan<- struct{}) {
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, fields.OneTermEqualSelector("metadata.name", name)),
		ObjectType:    kind,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: signal, UpdateFunc: func(_, obj any) { signal(obj) }, DeleteFunc: signal},
	})
	informer.RunWithContext(ctx)
}
