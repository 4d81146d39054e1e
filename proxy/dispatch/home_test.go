package dispatch

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/protocol"
)

func TestHomeFrom(t *testing.T) {
	type home = protocol.Home
	now, since := time.Unix(9000, 0), time.Unix(1000, 0)
	healthy, failing := &fleet.State{}, &fleet.State{FailingSince: now}
	draining := func(state fleet.State, d time.Duration) *fleet.State {
		state.DrainingSince = now.Add(-d)
		return &state
	}
	tainted := func(keys ...string) *corev1.Node {
		node := &corev1.Node{}
		for _, key := range keys {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, TimeAdded: &metav1.Time{Time: since}})
		}
		return node
	}
	silent, outOfService := tainted(v1alpha1.UnreachableTaintKey), tainted(v1alpha1.UnreachableTaintKey, corev1.TaintNodeOutOfService)
	terminating := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now}}}
	deleted, unreachable := &protocol.Cause{Reason: protocol.ReasonTargetDeleted}, &protocol.Cause{Reason: protocol.ReasonTargetUnreachable}

	for _, tc := range []struct {
		name      string
		target    *fleet.State
		node      *corev1.Node
		namespace *corev1.Namespace
		want      home
	}{
		{"a missing node ends no pod", healthy, nil, nil, home{}},
		{"nor does a short cut", failing, tainted(), terminating, home{}},
		{"nor a taint from before an outage of ours", healthy, outOfService, terminating, home{}},
		{"silence dates from the taint", failing, silent, &corev1.Namespace{}, home{SilentSince: since, Mute: true}},
		{"out of service gives the pods up", failing, outOfService, nil, home{SilentSince: since, Mute: true, WrittenOff: unreachable}},
		{"so does deleting their namespace", failing, silent, terminating, home{SilentSince: since, Mute: true, WrittenOff: unreachable}},
		{"so does deleting the silent target", draining(*failing, 0), silent, nil, home{SilentSince: since, Mute: true, Draining: true, WrittenOff: deleted}},
		{"a dead agent ends no pod", &fleet.State{AgentDown: true}, tainted(), nil, home{Mute: true}},
		{"unless its target is out of service", &fleet.State{AgentDown: true}, outOfService, nil, home{Mute: true, WrittenOff: unreachable}},
		{"a drain starts gently", draining(*healthy, 4*time.Minute), nil, nil, home{Draining: true}},
		{"hurries at half time", draining(*healthy, 5*time.Minute), nil, nil, home{Draining: true, Hurry: true}},
		{"and always ends", draining(*healthy, 10*time.Minute), nil, nil, home{Draining: true, Hurry: true, WrittenOff: deleted}},
		{"a target that is gone is not waited for", nil, nil, nil, home{WrittenOff: deleted}},
	} {
		if diff := cmp.Diff(tc.want, homeFrom(tc.target, tc.node, tc.namespace, 10*time.Minute, now), cmpopts.IgnoreFields(protocol.Cause{}, "Message")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}
