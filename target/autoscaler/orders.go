package autoscaler

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Cluster Autoscaler gives a pod one event of each reason in five minutes, so most of what becomes of
// an order shows only on its status ConfigMap.

const (
	// nextZone is how long after a failed order the next one, for another node group, is to be expected.
	nextZone = 20 * time.Second
	// nextZoneUnseen takes its place when only the pod was told of the failure, as on GKE. The next order may then not show.
	nextZoneUnseen = 5 * time.Minute
	// delivery is how long an order that has not failed outweighs "cannot". That is also said of a pod whose node
	// waits for its GPU driver, and of any of the pods that wait for a group at its limit.
	delivery = 10 * time.Minute
)

var (
	groupsOnPod   = regexp.MustCompile(`\{(\S+) \d+->\d+`)
	groupOnStatus = regexp.MustCompile(`group (\S+?):? `)
)

// orders follows the nodes that were ordered for one pod.
type orders struct {
	verdict *v1alpha1.ScaleUpVerdict
	// open are the node groups that have yet to deliver or fail, since placedAt. tried are all that the pod was told of.
	open, tried sets.Set[string]
	placedAt    time.Time
	// afterFailure says that the open order took the place of one that failed. guessed says that the pod was
	// never told of its group, so that it may be another pod's order.
	afterFailure, guessed bool
	// failure, unless it is nil, becomes the verdict at giveUpAt.
	failure  *corev1.Event
	giveUpAt time.Time
}

func followOrders(evidence Evidence, now time.Time) (*v1alpha1.ScaleUpVerdict, time.Time) {
	events := slices.DeleteFunc(slices.Clone(evidence.Pod), func(event *corev1.Event) bool { return SourceOf(event) != names.ClusterAutoscaler })
	if len(events) == 0 {
		return nil, time.Time{}
	}
	o := &orders{tried: sets.New[string]()}
	for _, event := range inOrder(append(events, evidence.Status...)) {
		o.passTime(LastSeen(event))
		o.note(event, LastSeen(event))
	}
	o.passTime(now)
	return o.verdict, o.giveUpAt
}

func (o *orders) passTime(now time.Time) {
	if o.failure != nil && !now.Before(o.giveUpAt) {
		o.giveUp(o.failure)
	}
}

func (o *orders) note(event *corev1.Event, at time.Time) {
	var group string
	if named := groupOnStatus.FindStringSubmatch(event.Message); named != nil {
		group = named[1]
	}
	switch event.Reason {
	case "TriggeredScaleUp":
		var groups []string
		for _, named := range groupsOnPod.FindAllStringSubmatch(event.Message, -1) {
			groups = append(groups, named[1])
		}
		o.tried.Insert(groups...)
		o.place(event, at, groups...)
	case "ScaledUpGroup":
		if o.failure != nil && !o.open.Has(group) || o.open == nil && o.tried.Has(group) {
			o.place(event, at, group)
		}
	case "FailedToScaleUpGroup", "ScaleUpFailed", "ScaleUpTimedOut":
		o.fail(event, at, group)
	case "DeleteUnregistered":
		for open := range o.open {
			if strings.Contains(event.Message, open) {
				o.fail(event, at, open)
			}
		}
	case "FailedScaleUp":
		// The pod may hear of one zone's failure after the next zone was asked.
		if o.failure == nil && (!o.afterFailure || at.Sub(o.placedAt) > nextZone) {
			o.failure, o.giveUpAt = event, at.Add(nextZoneUnseen)
		}
	case "NotTriggerScaleUp":
		onlyBackoff := strings.Contains(event.Message, "in backoff") && !strings.Contains(event.Message, "max node group size")
		if o.open == nil || o.failure != nil || o.guessed || onlyBackoff || at.Sub(o.placedAt) >= delivery {
			o.giveUp(event)
		}
	}
}

func (o *orders) place(event *corev1.Event, at time.Time, groups ...string) {
	o.verdict, o.open, o.placedAt = verdictOf(v1alpha1.ScaleUpScaling, event), sets.New(groups...), at
	o.afterFailure, o.failure, o.giveUpAt = o.failure != nil, nil, time.Time{}
	o.guessed = !o.tried.HasAll(groups...)
}

func (o *orders) fail(event *corev1.Event, at time.Time, group string) {
	if o.open.Has(group) && o.open.Delete(group).Len() == 0 {
		o.failure, o.giveUpAt = event, at.Add(nextZone)
	}
}

func (o *orders) giveUp(event *corev1.Event) {
	o.verdict, o.open, o.failure, o.giveUpAt = verdictOf(v1alpha1.ScaleUpCannot, event), nil, nil, time.Time{}
}
