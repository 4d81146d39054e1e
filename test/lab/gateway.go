package lab

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"
)

// Gateways are the ways by which Outrigger reaches one API server, if Options.Gateways is set.
type Gateways struct {
	// Proxy and Agent carry the requests of the cluster's own components.
	Proxy, Agent *Gateway
	// Link carries those of sources. It is behind the cluster's Link.
	Link *Gateway
}

// All returns the three gateways.
func (g Gateways) All() []*Gateway { return []*Gateway{g.Proxy, g.Agent, g.Link} }

// Gateway is an HTTP relay in front of an API server, with faults that strike single requests.
// It presents the server's certificate, and has no credentials but those of its callers.
type Gateway struct {
	address  string
	upstream http.RoundTripper
	// ctx ends with the lab. A late write outlives everything else.
	ctx context.Context

	faults
}

func (c *Cluster) openGateways(seed uint64) error {
	certificate, err := tls.LoadX509KeyPair(c.file(servingCertFile), c.file(servingKeyFile))
	if err != nil {
		return err
	}
	gateways := []**Gateway{&c.Gateways.Proxy, &c.Gateways.Agent, &c.Gateways.Link}
	for i, gateway := range gateways {
		if *gateway, err = newGateway(c.lab.ctx, c.apiPort.address(), certificate); err != nil {
			return err
		}
		(*gateway).seed(seed, uint64(c.index*len(gateways)+i))
	}
	return nil
}

// serverFor returns the URL at which Proxy or Agent finds its own API server.
func (c *Cluster) serverFor(component string) string {
	gateway := c.Gateways.Agent
	if component == Proxy {
		gateway = c.Gateways.Proxy
	}
	if gateway == nil {
		return c.Config.Host
	}
	return "https://" + gateway.address
}

// newGateway relays requests to upstream, which has the same certificate, until the context ends.
func newGateway(ctx context.Context, upstream string, certificate tls.Certificate) (*Gateway, error) {
	listener, err := listen()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableCompression: true}
	g := &Gateway{address: listener.Addr().String(), upstream: transport, ctx: ctx}

	// Broken connections are routine here.
	quiet := log.New(io.Discard, "", 0)
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}},
		ErrorLog:  quiet,
		Handler: &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: upstream}) },
			Transport: roundTripFunc(g.roundTrip),
			ErrorLog:  quiet,
			// Any status would be an answer that the API server did not give.
			ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		},
	}
	go func() { _ = server.ServeTLS(listener, "", "") }() // returns when it is closed
	context.AfterFunc(ctx, func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	return g, nil
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (g *Gateway) roundTrip(request *http.Request) (*http.Response, error) {
	if g.throttles() {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"60"}}, Body: http.NoBody}, nil
	}
	if request.Method != http.MethodGet {
		return g.write(request)
	}
	response, err := g.upstream.RoundTrip(request)
	if err == nil && request.URL.Query().Get("watch") == "true" {
		response.Body = lagging(request.Context(), response.Body, g.watchLag)
	}
	return response, err
}

// write takes a request out of its caller's hands, so that it lands whatever becomes of the caller.
func (g *Gateway) write(request *http.Request) (*http.Response, error) {
	caller := request.Context()
	request = request.Clone(g.ctx)
	if request.Body != nil {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}

	fate := g.admit(request)
	var response *http.Response
	var err error
	landed := make(chan struct{})
	go func() {
		defer close(landed)
		defer g.landed(fate)
		response, err = g.deliver(request, fate) //nolint:bodyclose // The caller, or the request's context, closes it.
	}()
	if fate.hangUp {
		return nil, http.ErrAbortHandler
	}
	select {
	case <-caller.Done():
		return nil, caller.Err()
	case <-landed:
	}
	if fate.loseReply {
		return nil, http.ErrAbortHandler
	}
	return response, err
}

// deliver sends a write when it is due. The reply is read to its end, as nobody may be left to close it.
func (g *Gateway) deliver(request *http.Request, fate fate) (*http.Response, error) {
	if fate.due != nil {
		select {
		case <-fate.due:
		case <-g.ctx.Done():
			return nil, errStopped
		}
	}
	response, err := g.upstream.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	reply := *response
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return &reply, nil
}

// lagging returns a stream in which each part of body comes as late as lag said when it arrived.
func lagging(ctx context.Context, body io.ReadCloser, lag func() time.Duration) io.ReadCloser {
	chunks := make(chan chunk, chunksInFlight)
	var end error // set before chunks is closed
	go func() {
		defer close(chunks)
		defer body.Close()
		buffer := make([]byte, chunkSize)
		for end == nil {
			var n int
			n, end = body.Read(buffer)
			select {
			case chunks <- chunk{data: bytes.Clone(buffer[:n]), due: time.Now().Add(lag())}:
			case <-ctx.Done():
				end = ctx.Err()
			}
		}
	}()

	reader, writer := io.Pipe()
	go func() {
		for c := range chunks {
			select {
			case <-time.After(time.Until(c.due)):
			case <-ctx.Done():
			}
			_, _ = writer.Write(c.data) // fails only if the caller has gone, which ends body too
		}
		writer.CloseWithError(end)
	}()
	return reader
}
