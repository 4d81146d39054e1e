package kubeletapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

// A kubelet's defaults.
const (
	tokenTTL, allowedTTL, deniedTTL = 2 * time.Minute, 5 * time.Minute, 30 * time.Second
	reviewTimeout                   = 10 * time.Second
)

// guard checks callers as a kubelet does: by their certificate or token, and then by
// asking the API server whether they may use the node.
type guard struct {
	authority     authority
	authenticator authenticator.Request
	authorizer    authorizer.Authorizer
}

type authority interface {
	dynamiccertificates.CAContentProvider
	Run(ctx context.Context, workers int)
}

func newGuard(client kubernetes.Interface, clientCAFile string) (*guard, error) {
	g := &guard{}
	var err error
	if clientCAFile != "" {
		g.authority, err = dynamiccertificates.NewDynamicCAContentFromFile("kubelet-client-ca", clientCAFile)
	} else {
		g.authority, err = dynamiccertificates.NewDynamicCAFromConfigMapController("client-ca", metav1.NamespaceSystem, "extension-apiserver-authentication", "client-ca-file", client)
	}
	if err != nil {
		return nil, fmt.Errorf("--kubelet-client-ca-file: %w", err)
	}
	backoff := &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.5, Steps: 3}
	g.authenticator, _, err = authenticatorfactory.DelegatingAuthenticatorConfig{
		ClientCertificateCAContentProvider: g.authority,
		TokenAccessReviewClient:            client.AuthenticationV1(),
		TokenAccessReviewTimeout:           reviewTimeout,
		CacheTTL:                           tokenTTL,
		WebhookRetryBackoff:                backoff,
	}.New()
	var authorizerErr error
	g.authorizer, authorizerErr = authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(), AllowCacheTTL: allowedTTL, DenyCacheTTL: deniedTTL, WebhookRetryBackoff: backoff,
	}.New()
	return g, errors.Join(err, authorizerErr)
}

func (g *guard) run(ctx context.Context) {
	g.authority.Run(ctx, 1)
}

func (g *guard) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, ok, err := g.authenticator.AuthenticateRequest(r)
		if !ok {
			klog.FromContext(r.Context()).V(1).Info("A caller of the kubelet API is not authenticated", "err", err)
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(request.WithUser(r.Context(), caller.User)))
	})
}

// admit reports whether the caller may use a subresource of a node, and answers if not.
// With no node it takes the right to use all, so that nobody else learns which pods exist.
func (g *guard) admit(w http.ResponseWriter, r *http.Request, verb, node, subresource string) bool {
	caller, _ := request.UserFrom(r.Context())
	decision, _, err := g.authorizer.Authorize(r.Context(), authorizer.AttributesRecord{
		User: caller, Verb: verb, APIVersion: "v1", Resource: "nodes", Subresource: subresource, Name: node, ResourceRequest: true,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return true
	case err != nil:
		http.Error(w, "Authorization error: "+err.Error(), http.StatusInternalServerError)
	default:
		http.Error(w, fmt.Sprintf("Forbidden (user=%s, verb=%s, resource=nodes, subresource=%s)", caller.GetName(), verb, subresource), http.StatusForbidden)
	}
	return false
}
