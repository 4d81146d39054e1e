// Package kubeletapi is the kubelet endpoint of every virtual node. It passes logs,
// exec, attach and port-forward on to the delegate's API server, and serves the
// delegates' resource metrics.
package kubeletapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/state"
)

// Options configure a Server.
type Options struct {
	// Addr is where to listen, or "0" for nowhere, and IP where others find this process.
	Addr, IP string
	// SignerName signs the serving certificate. With "" it is self-signed.
	SignerName string
	// ClientCAFile holds the authority of callers' certificates. With "" it is the cluster's.
	ClientCAFile string
}

// Endpoint returns the address for virtual nodes to show, which is zero if there is none.
func (o Options) Endpoint() (netip.AddrPort, error) {
	if o.Addr == "0" || o.IP == "" {
		return netip.AddrPort{}, nil
	}
	_, port, err := net.SplitHostPort(o.Addr)
	endpoint, parseErr := netip.ParseAddrPort(net.JoinHostPort(o.IP, port))
	if err != nil || parseErr != nil || endpoint.Port() == 0 {
		return netip.AddrPort{}, fmt.Errorf("--kubelet-addr %q must have the form [HOST]:PORT, and --node-ip %q must be an IP address", o.Addr, o.IP)
	}
	return endpoint, nil
}

// Server serves for as long as this replica leads, as only the leader has sessions.
type Server struct {
	Options
	dispatcher   *dispatch.Dispatcher
	guard        *guard
	certificates *certificates
	usage        *usage
}

// New returns a Server for the proxy pods of a dispatcher.
func New(options Options, client kubernetes.Interface, dispatcher *dispatch.Dispatcher, pods *state.State) (*Server, error) {
	s := &Server{Options: options, dispatcher: dispatcher, usage: newUsage(pods)}
	var guardErr, certificateErr error
	s.guard, guardErr = newGuard(client, options.ClientCAFile)
	s.certificates, certificateErr = newCertificates(client, net.ParseIP(options.IP), options.SignerName)
	return s, errors.Join(guardErr, certificateErr)
}

// Start serves until ctx ends.
func (s *Server) Start(ctx context.Context) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", s.Addr)
	if err != nil {
		return fmt.Errorf("serving the kubelet API: %w", err)
	}
	server := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		// Anyone who can reach the port could fill the log with failed handshakes.
		ErrorLog:  log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert, GetCertificate: s.certificates.get},
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { s.guard.run(ctx); return nil })
	group.Go(func() error { s.certificates.run(ctx); return nil })
	group.Go(func() error { <-ctx.Done(); return server.Close() })
	group.Go(func() error {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /containerLogs/{namespace}/{pod}/{container}", s.relay("log", "get"))
	// A WebSocket begins with a GET, but these run things all the same.
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		mux.Handle(method+" /exec/{namespace}/{pod}/{container}", s.relay("exec", "create"))
		mux.Handle(method+" /attach/{namespace}/{pod}/{container}", s.relay("attach", "create"))
		mux.Handle(method+" /portForward/{namespace}/{pod}", s.relay("portforward", "create"))
	}
	mux.HandleFunc("GET "+names.MetricsPath("{node}"), func(w http.ResponseWriter, r *http.Request) {
		if node := r.PathValue("node"); s.guard.admit(w, r, "get", node, "metrics") {
			s.usage.serve(w, r, s.dispatcher.Session(node))
		}
	})
	return s.guard.authenticated(mux)
}

// relay passes requests about a pod on to a subresource of its delegate.
func (s *Server) relay(subresource, verb string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		pod := cache.NewObjectName(r.PathValue("namespace"), r.PathValue("pod"))
		if !s.guard.admit(w, r, verb, s.dispatcher.NodeOf(pod), "proxy") {
			return
		}
		delegate, err := s.dispatcher.DelegateOf(pod)
		if err != nil {
			// The API server would replace the words of a 404 with its own.
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		relay(w, r, delegate.Session, []string{"namespaces", pod.Namespace, "pods", delegate.Name, subresource})
	}
}
