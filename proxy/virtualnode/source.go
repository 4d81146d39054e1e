package virtualnode

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// noProviderID is the setting for a node without one.
	noProviderID = "none"
	// nodePlaceholder stands for the node's name in a provider ID.
	nodePlaceholder = "{node}"
	// lookAgain is how long a source without provider IDs is believed to have none.
	lookAgain = time.Minute
	// sampleSize is enough nodes to find one that its cloud has initialised.
	sampleSize = 20
)

// source is what virtual nodes take from their own cluster.
type source struct {
	client kubernetes.Interface

	mu                  sync.Mutex
	version, providerID string
	lookedAt            time.Time
}

// facts returns the source's release, and the provider ID for a node, which may be "".
func (s *source) facts(ctx context.Context, node string) (version, providerID string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.version == "" {
		info, err := s.client.Discovery().ServerVersion()
		if err != nil {
			return "", "", err
		}
		s.version = info.GitVersion
	}
	if s.providerID == "" && time.Since(s.lookedAt) > lookAgain {
		sample, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
			LabelSelector: "!" + v1alpha1.VirtualNodeLabel + "," + names.NodeTypeLabel + "!=" + names.NodeTypeVirtual, Limit: sampleSize,
		})
		if err != nil {
			return "", "", err
		}
		s.lookedAt = time.Now()
		for i := range sample.Items {
			s.providerID = cmp.Or(s.providerID, formOf(sample.Items[i].Spec.ProviderID))
		}
	}
	if s.providerID == noProviderID {
		return s.version, "", nil
	}
	return s.version, strings.ReplaceAll(s.providerID, nodePlaceholder, node), nil
}

// formOf returns a provider ID that an autoscaler can parse as it does a real node's, and that
// names no machine and no group of them.
func formOf(providerID string) string {
	scheme, rest, found := strings.Cut(providerID, "://")
	switch {
	case !found:
		return ""
	case scheme == "azure":
		// Its parts are keys and values, and those of a scale set's machine would name a group.
		return "azure:///subscriptions/null/resourceGroups/null/providers/Microsoft.Compute/virtualMachines/" + nodePlaceholder
	}
	parts := strings.Split(rest, "/")
	for i, part := range parts {
		if part != "" {
			parts[i] = "null"
		}
	}
	parts[len(parts)-1] = nodePlaceholder
	return scheme + "://" + strings.Join(parts, "/")
}
