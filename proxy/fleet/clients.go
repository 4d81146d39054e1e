package fleet

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"outrigger.dev/outrigger/internal/apiclient"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/version"
)

// clients talk to one target over connections of their own. They need no
// discovery, so making them never waits for the target.
type clients struct {
	dialer    *connrotation.Dialer
	outrigger *apiclient.Client
	leases    coordinationclient.LeasesGetter
	config    *rest.Config
	http      *http.Client
	// throttledAt is when the target last answered 429.
	throttledAt atomic.Pointer[time.Time]
	// endSession ends the session that uses these clients.
	endSession atomic.Pointer[context.CancelCauseFunc]
}

func newDialer() *connrotation.Dialer {
	return connrotation.NewDialer((&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext)
}

func newClients(base *rest.Config, wrap transport.WrapperFunc, limits limits) (*clients, error) {
	c := &clients{dialer: newDialer()}
	config := rest.CopyConfig(base)
	config.Dial = c.dialer.DialContext
	config.UserAgent = names.Proxy + "/" + version.Version
	// Concurrency is bounded instead, and the client waits out a 429.
	config.QPS, config.RateLimiter = -1, nil
	config.ContentConfig = rest.ContentConfig{}
	config.Wrap(wrap)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &throttleWatch{next, c} })
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	// Not in the config, from which streams are made: those are passed on, and may be endless.
	httpClient.Transport = limits.transport(httpClient.Transport, c.fail)
	c.config, c.http = rest.CopyConfig(config), httpClient
	if c.leases, err = coordinationclient.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	c.outrigger, err = apiclient.New(config, httpClient)
	return c, err
}

func (c *clients) fail(cause error) {
	if end := c.endSession.Load(); end != nil {
		(*end)(cause)
	}
}

// isKubernetes tells an API server's 404 from that of a gateway whose cluster is gone.
func (c *clients) isKubernetes(ctx context.Context) bool {
	return !apierrors.IsNotFound(c.outrigger.Check(ctx, "/version"))
}

func (c *clients) isReady(ctx context.Context) bool {
	return c.outrigger.Check(ctx, "/readyz") == nil
}

// throttledSince reports whether the target has answered 429. The caller may not see that answer:
// a client waits as long as it asks, and so fails with its own deadline.
func (c *clients) throttledSince(since time.Time) bool {
	at := c.throttledAt.Load()
	return at != nil && at.After(since)
}

type throttleWatch struct {
	next    http.RoundTripper
	clients *clients
}

func (w *throttleWatch) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		w.clients.throttledAt.Store(new(time.Now()))
	}
	return response, err
}

// WrappedRoundTripper lets client-go find the connections.
func (w *throttleWatch) WrappedRoundTripper() http.RoundTripper { return w.next }
