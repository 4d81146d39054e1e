package targets

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
)

// deletedNodeAnnotation holds, as JSON, the spec of a virtual node that is being replaced.
const deletedNodeAnnotation = "outrigger.dev/deleted-node"

// handover is a virtualnode.Handover in an annotation of the node's target.
type handover struct {
	*Controller
	target declared.Target
}

func (h handover) Save(ctx context.Context, spec corev1.NodeSpec) error {
	encoded, _ := json.Marshal(spec) // API types always encode.
	return h.patch(ctx, h.target, func() {
		h.target.SetAnnotations(labels.Merge(h.target.GetAnnotations(), labels.Set{deletedNodeAnnotation: string(encoded)}))
	})
}

// Load reads past the cache, which may not show the last Save yet.
func (h handover) Load(ctx context.Context) (spec corev1.NodeSpec, err error) {
	stored := h.target.DeepCopyObject().(client.Object)
	if err := h.keyring.live.Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil {
		return spec, err
	}
	encoded, kept := stored.GetAnnotations()[deletedNodeAnnotation]
	if !kept {
		return spec, nil
	}
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return spec, fmt.Errorf("annotation %s is damaged (%w): remove it", deletedNodeAnnotation, err)
	}
	return spec, nil
}

func (h handover) Clear(ctx context.Context) error {
	return h.patch(ctx, h.target, func() { delete(h.target.GetAnnotations(), deletedNodeAnnotation) })
}
