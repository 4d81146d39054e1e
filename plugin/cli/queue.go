package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Queue is the report of `queue`.
type Queue struct {
	// Items are by priority, and then age.
	Items []Waiting `json:"items"`

	// namespace is "" for all.
	namespace string
}

// Waiting is one pod that waits, or all those of one group.
type Waiting struct {
	Namespace string `json:"namespace"`
	// Name is that of the pod, or of the group's first.
	Name string `json:"name"`
	// Group and Owner are each a kind and a name. The owner is the controller of that pod.
	Group string `json:"group,omitempty"`
	Owner string `json:"owner,omitempty"`
	// Pods is 0, in a watch, for what waits no longer. Requests are those of all the pods together.
	Pods     int                 `json:"pods"`
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Priority int32               `json:"priority"`
	Created  metav1.Time         `json:"created"`
	Line     *Line               `json:"line,omitempty"`
	// Awaits is as in `explain`, or else SchedulingGated, Undecided or, in a watch, NoLongerWaiting.
	Awaits reason.Awaits `json:"awaits"`
	// Target is the one that it waits for. Causes are why it is in none of those that it was meant to use.
	Target  string        `json:"target,omitempty"`
	Causes  []reason.Code `json:"causes,omitempty"`
	Message string        `json:"message,omitempty"`

	unit unit
}

// unit has one of its fields set.
type unit struct {
	group group.Key
	pod   types.UID
}

// What the proxy has no word for.
const (
	gated     reason.Awaits = "SchedulingGated"
	undecided reason.Awaits = "Undecided"
	left      reason.Awaits = "NoLongerWaiting"
)

// Queue lists what waits in a namespace, or in all for "". It needs only the right to list those pods.
func (c *Cluster) Queue(ctx context.Context, namespace string) (*Queue, error) {
	b, err := c.backlogFor(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return b.queue(namespace), nil
}

func (b *backlog) queue(namespace string) *Queue {
	lines := b.lines()
	var order []unit
	members := map[unit][]*corev1.Pod{}
	for _, pod := range b.pods {
		if !protocol.Pending(pod) || namespace != "" && pod.Namespace != namespace {
			continue
		}
		u := unit{pod: pod.UID}
		if key, member := group.Of(pod); member {
			u = unit{group: key}
		}
		if members[u] = append(members[u], pod); len(members[u]) == 1 {
			order = append(order, u)
		}
	}
	queue := &Queue{Items: make([]Waiting, len(order)), namespace: namespace}
	for i, u := range order {
		queue.Items[i] = waitingOf(u, members[u], lines)
	}
	return queue
}

// waitingOf takes a unit's pods in the order of the line.
func waitingOf(u unit, pods []*corev1.Pod, lines map[types.UID]*Line) Waiting {
	first, holder := pods[0], holderAmong(pods)
	w := Waiting{
		Namespace: first.Namespace, Name: first.Name, Pods: len(pods), Priority: placement.RankOf(first).Priority, Created: first.CreationTimestamp,
		Line: lines[first.UID], Awaits: undecided, unit: u,
	}
	if u.group.Name != "" {
		w.Group = u.group.Kind + "/" + u.group.Name
	}
	if owner := metav1.GetControllerOfNoCopy(first); owner != nil {
		w.Owner = owner.Kind + "/" + owner.Name
	}
	for _, pod := range pods {
		w.Requests = quota.Add(w.Requests, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	}
	if scheduled := podstatus.Condition(&holder.Status, corev1.PodScheduled); scheduled != nil {
		w.Message = scheduled.Message
	}
	if why := protocol.ExplanationOf(holder); why != nil {
		w.Awaits, w.Target = why.Awaits, why.Place.Target
		for _, answer := range causesOf(why) {
			if !slices.Contains(w.Causes, answer.Code) {
				w.Causes = append(w.Causes, answer.Code)
			}
		}
	} else if len(holder.Spec.SchedulingGates) > 0 {
		w.Awaits = gated
	}
	return w
}

// Print implements Report.
func (q *Queue) Print(t *Terminal) {
	switch {
	case len(q.Items) > 0:
		t.table(append([][]cell{q.header(t)}, q.rows(t, q.Items)...))
	case q.namespace == "":
		_, _ = fmt.Fprintln(t.Err, "No pod waits.")
	default:
		_, _ = fmt.Fprintf(t.Err, "No pod waits in namespace %s.\n", q.namespace)
	}
}

func (q *Queue) header(t *Terminal) []cell {
	return q.columns(t, row("NAMESPACE", "NAME", "OWNER", "PODS", "REQUESTS", "PRIORITY", "AGE", "PLACE", "OTHERS AHEAD", "REASON", "MESSAGE"))
}

func (q *Queue) rows(t *Terminal, items []Waiting) (rows [][]cell) {
	for _, w := range items {
		name, place, ahead := w.Name, "-", "-"
		if w.Group != "" {
			name = w.Group
		}
		if line := w.Line; line != nil {
			place, ahead = fmt.Sprintf("%d/%d", line.Position, line.Length), strconv.Itoa(line.OthersAhead)
			if line.AtMost {
				place, ahead = "<="+place, "<="+ahead
			} else if line.Namespace != "" {
				ahead = "<unknown>"
			}
		}
		rows = append(rows, q.columns(t, row(w.Namespace, name, w.Owner, strconv.Itoa(w.Pods), pairs(w.Requests), strconv.Itoa(int(w.Priority)),
			duration.HumanDuration(time.Since(w.Created.Time)), place, ahead, w.reason(), w.Message)))
	}
	return rows
}

// columns drops those that were not asked for.
func (q *Queue) columns(t *Terminal, all []cell) []cell {
	if t.Format != "wide" {
		all = all[:len(all)-1]
	}
	if q.namespace != "" {
		all = all[1:]
	}
	return all
}

func (w *Waiting) reason() string {
	if w.Target != "" {
		return fmt.Sprintf("%s (%s)", w.Awaits, w.Target)
	}
	// The answers that a pod in line was given are not kept current.
	if len(w.Causes) == 0 || w.Awaits == reason.InLine {
		return string(w.Awaits)
	}
	causes := make([]string, len(w.Causes))
	for i, code := range w.Causes {
		causes[i] = string(code)
	}
	return fmt.Sprintf("%s (%s)", w.Awaits, strings.Join(causes, ", "))
}

func pairs(resources corev1.ResourceList) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		words = append(words, fmt.Sprintf("%s=%s", name, new(resources[name])))
	}
	return strings.Join(words, ",")
}
