package copies

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/text"
)

// stayBehind are the labels and annotations that no copy has. A * matches any text.
var stayBehind = slices.Concat(
	// These describe the original.
	[]string{
		"outrigger.dev/*", "kubectl.kubernetes.io/*", "kubernetes.io/service-account.*", "kubernetes.io/legacy-token-*",
		"pv.kubernetes.io/*", "volume.kubernetes.io/*", "volume.beta.kubernetes.io/*", "cloud.google.com/neg-status",
		"ingress.kubernetes.io/backends", "ingress.kubernetes.io/*url-map", "ingress.kubernetes.io/*forwarding-rule",
		"ingress.kubernetes.io/*target-proxy", "ingress.kubernetes.io/ssl-cert", "ingress.kubernetes.io/static-ip",
	},
	// A deployment tool in the target would take the copy for its own, and prune it.
	[]string{
		"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "argocd.argoproj.io/*", "*.fluxcd.io/*", "meta.helm.sh/*", "helm.sh/*",
		"applyset.kubernetes.io/*", "config.k8s.io/*", "configmanagement.gke.io/*", "configsync.gke.io/*", "kapp.k14s.io/*", "objectset.rio.cattle.io/*",
		"*.external-secrets.io/*",
	},
	// A controller in the target would take over a DNS name, or pass the copy on to other namespaces or networks.
	[]string{
		"external-dns.*", "dns.alpha.kubernetes.io/*", "dns.gardener.cloud/*",
		"reflector.v1.k8s.emberstack.com/*", "replicator.v1.mittwald.de/*", "kubed.appscode.com/*",
	},
	// These would lead an Ingress to Services that its spec does not name.
	[]string{"alb.ingress.kubernetes.io/actions.*", "nginx.ingress.kubernetes.io/default-backend"},
)

// following returns the labels or annotations that go with a copy.
func following(all labels.Set, excludedKeys []string) labels.Set {
	kept := labels.Merge(all, nil)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return text.MatchesAny(stayBehind, key) || text.MatchesAny(excludedKeys, key)
	})
	return kept
}
