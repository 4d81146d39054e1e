package summary

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/podranges"
)

// Load is what the pods on each node request. It follows each pod's changes, so a
// summary costs the same however many pods run. The zero value is empty.
type Load struct {
	// counted are the pods that hold resources. A deletion does not tell what was counted.
	counted map[types.NamespacedName]footprint
	nodes   map[string]*nodeLoad
	// podRanges are those in which pods have been seen.
	podRanges podranges.Ranges
}

type nodeLoad struct {
	// used may have overflowed, which taking a pod away undoes.
	used map[origin]amounts
	// priorities counts the pods of each.
	priorities map[int32]int
}

// Set counts a pod in place of the last of its name, or none for nil. It reports whether
// that can change the summary.
func (l *Load) Set(name types.NamespacedName, pod *corev1.Pod) (changed bool) {
	if l.counted == nil {
		l.counted, l.nodes = map[types.NamespacedName]footprint{}, map[string]*nodeLoad{}
	}
	if seen := podranges.OfPod(pod); !l.podRanges.Cover(seen) {
		l.podRanges, changed = l.podRanges.With(seen...), true
	}
	before, was := l.counted[name]
	after, is := footprintOf(pod)
	if was == is && before.equal(after) {
		return changed
	}
	if delete(l.counted, name); was {
		l.count(before, -1)
	}
	if is {
		l.counted[name] = after
		l.count(after, 1)
	}
	return true
}

func (l *Load) count(pod footprint, sign int) {
	name, from := pod.node.Value(), pod.from.Value()
	node := l.nodes[name]
	if node == nil {
		node = &nodeLoad{used: map[origin]amounts{}, priorities: map[int32]int{}}
		l.nodes[name] = node
	}
	if node.used[from] == nil {
		node.used[from] = amounts{}
	}
	used := node.used[from]
	for _, request := range pod.requests {
		resource := request.resource.Value()
		if used[resource] += int64(sign) * request.amount; used[resource] == 0 {
			delete(used, resource)
		}
	}
	if len(used) == 0 {
		delete(node.used, from)
	}
	if node.priorities[pod.priority] += sign; node.priorities[pod.priority] == 0 {
		delete(node.priorities, pod.priority)
	}
	if len(node.priorities) == 0 {
		delete(l.nodes, name)
	}
}

// addTo puts a node's load on its machine, and adds that of each source to the sums.
func (n *nodeLoad) addTo(m *machine, sources map[origin]amounts) {
	for priority := range n.priorities {
		m.lowestPriority = lower(m.lowestPriority, priority)
	}
	for from, used := range n.used {
		if from != (origin{}) && sources[from] == nil {
			sources[from] = amounts{}
		}
		for name, value := range used {
			if value < 0 {
				value = math.MaxInt64
			}
			if m.used.addOne(name, value); from != (origin{}) {
				sources[from].addOne(name, value)
			}
		}
	}
}
