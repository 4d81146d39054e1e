package state

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// handover is the room that a placeholder holds, or has held, for the next pod of an owner.
type handover struct {
	placeholder cache.ObjectName
	nodes       placement.Nodes
}

// BeginHandover has the new pods of an owner wait for a placeholder to end, and then ask where it was.
func (s *State) BeginHandover(owner types.UID, placeholder cache.ObjectName, nodes placement.Nodes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handovers[owner] = handover{placeholder, nodes}
}

// EndHandover lets them be placed as usual.
func (s *State) EndHandover(owner types.UID) {
	s.mu.Lock()
	h, known := s.handovers[owner]
	c := &Change{Name: h.placeholder}
	s.wakeHeirs(c)
	delete(s.handovers, owner)
	s.mu.Unlock()
	if known && len(c.Undecided) > 0 {
		s.announce(c)
	}
}

// wakeHeirs adds the pods that wait for the placeholder which a change is about.
func (s *State) wakeHeirs(c *Change) {
	for owner, h := range s.handovers {
		if h.placeholder != c.Name {
			continue
		}
		for name, entry := range s.entries.byNamespace[c.Name.Namespace] {
			if protocol.Pending(entry.Pod) && OwnerOf(entry.Pod) == owner {
				c.Undecided = append(c.Undecided, name)
			}
		}
	}
}

// handoverFor returns nil for a pod that has none.
func (s *State) handoverFor(pod *corev1.Pod) *placement.Handover {
	h, known := s.handovers[OwnerOf(pod)]
	if !known || h.placeholder.Namespace != pod.Namespace {
		return nil
	}
	return &placement.Handover{Nodes: h.nodes, Vacated: s.entries.byNamespace[pod.Namespace][h.placeholder] == nil}
}

// OwnerOf returns the UID of a pod's controller, or "".
func OwnerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}
