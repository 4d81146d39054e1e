package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/lab"
)

// routeWebhooks lets a cluster's API server call the webhooks that specs run in pods, by standing in
// for kube-proxy for their Services. It goes by that cluster's endpoints, so in the source it tests
// the addresses and the readiness that proxy pods report.
func routeWebhooks(t *testing.T, cluster *lab.Cluster, node *realnode.Node) {
	routes := map[types.UID]net.Listener{}
	factory := informers.NewSharedInformerFactory(cluster.Clientset, 0)
	_, err := factory.Core().V1().Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			service := object.(*corev1.Service)
			if !strings.HasPrefix(service.Name, "e2e-test-") || !strings.HasSuffix(service.Name, "-webhook") {
				return
			}
			listener, err := node.Route(service.Spec.ClusterIP, service.Spec.Ports[0].Port, func() (string, error) {
				return readyEndpoint(t.Context(), cluster, service)
			})
			if err != nil {
				t.Logf("No route to %s/%s in %s: %v", service.Namespace, service.Name, cluster.Name, err)
				return
			}
			routes[service.UID] = listener
		},
		DeleteFunc: func(object any) {
			if service, ok := object.(*corev1.Service); ok && routes[service.UID] != nil {
				routes[service.UID].Close()
				delete(routes, service.UID)
			}
		},
	})
	must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
}

func readyEndpoint(ctx context.Context, cluster *lab.Cluster, service *corev1.Service) (string, error) {
	list, err := cluster.Clientset.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
	if err != nil {
		return "", err
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) && len(slice.Ports) > 0 {
				return net.JoinHostPort(endpoint.Addresses[0], fmt.Sprint(*slice.Ports[0].Port)), nil
			}
		}
	}
	return "", errors.New("no endpoint is ready")
}
