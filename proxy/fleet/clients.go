package fleet

import (
	"context"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/connrotation"

	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	chaperonResource = "podchaperons"
	summaryResource  = "clustersummaries"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(s))
	return s
}()

var parameterCodec = runtime.NewParameterCodec(scheme)

// clients talk to one target over connections of their own. They need no
// discovery, so making them never waits for the target.
type clients struct {
	dialer    *connrotation.Dialer
	outrigger rest.Interface
	leases    coordinationclient.LeasesGetter
	config    *rest.Config
	http      *http.Client
}

func newClients(base *rest.Config) (*clients, error) {
	c := &clients{dialer: connrotation.NewDialer((&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext)}
	config := rest.CopyConfig(base)
	config.Dial = c.dialer.DialContext
	config.UserAgent = "outrigger-proxy/" + version.Version
	// Concurrency is bounded instead, and the client waits out a 429.
	config.QPS, config.RateLimiter = -1, nil
	config.ContentConfig = rest.ContentConfig{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c.config, c.http = rest.CopyConfig(config), httpClient
	if c.leases, err = coordinationclient.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c.outrigger, err = rest.RESTClientForConfigAndClient(config, httpClient)
	return c, err
}

func (c *clients) chaperons(namespace string) *gentype.Client[*v1alpha1.PodChaperon] {
	return gentype.NewClient(chaperonResource, c.outrigger, parameterCodec, namespace, func() *v1alpha1.PodChaperon { return &v1alpha1.PodChaperon{} })
}

func (c *clients) summary(ctx context.Context) (*v1alpha1.ClusterSummary, error) {
	summary := &v1alpha1.ClusterSummary{}
	return summary, c.outrigger.Get().Resource(summaryResource).Name(v1alpha1.ClusterSummaryName).Do(ctx).Into(summary)
}

// isKubernetes tells an API server's 404 from that of a gateway whose cluster is gone.
func (c *clients) isKubernetes(ctx context.Context) bool {
	return !apierrors.IsNotFound(c.outrigger.Get().AbsPath("/version").Do(ctx).Error())
}

func (c *clients) isReady(ctx context.Context) bool {
	return c.outrigger.Get().AbsPath("/readyz").Do(ctx).Error() == nil
}

func (c *clients) informer(resource, namespace, labelSelector string, example runtime.Object) cache.SharedIndexInformer {
	source := cache.NewFilteredListWatchFromClient(c.outrigger, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector = labelSelector
	})
	return cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{})
}
