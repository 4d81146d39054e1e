package cli

import (
	"fmt"
	"slices"
	"strings"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	freeOrAdd  = "Free or add what is insufficient, or ask for less. Declaring scaleUp.pools sends the pod straight to a target that can grow it."
	seePolicy  = "See `kubectl describe placementpolicies` in the pod's namespace: raise a cap, or check that each tier's targetSelector matches a target."
	seeTargets = "Compare the pod's outrigger.dev/target-constraints with `kubectl get nodes --show-labels`."
)

var adviceByAwaits = map[reason.Awaits]string{
	reason.ScaleUp:           "Nothing, if that cluster's autoscaler is at work. A shorter scaleUp.timeout on the target moves the pod sooner.",
	reason.Exhausted:         "No autoscaler has delivered. Raise a pool's limit or the cloud's quota, or join another target.",
	reason.InLine:            "Nothing: its turn comes by priority, then age. The first pod in line shows what the targets say now.",
	reason.UnreachableTarget: "Mend the link to that target: see `kubectl outrigger status`. If it is gone for good, `kubectl outrigger unjoin` it.",
	reason.Members:           "Create the other pods, or see their owner's events for why it has not. Or lower the group's size. The label outrigger.dev/group: none places pods one by one.",
}

var adviceByCode = map[reason.Code]string{
	reason.Insufficient:     freeOrAdd,
	reason.TooFewFit:        freeOrAdd,
	reason.PoolTooSmall:     "Raise the limit of the pool that such pods use, and its maxNodes if the target declares one, or make the group smaller.",
	reason.WouldStartInPart: "Where only a part would start, free room for the rest, or wait: room is saved up for a group that has waited 10 minutes.",
	reason.GroupGivenUp:     "Its pods there were ended, as one could not be replaced within scaleUp.timeout. Their owner creates new ones after a pause.",
	reason.ClusterLabels:    "Compare the nodeSelector and affinity of the pod, and of the others in its group, with each target's name and spec.clusterLabels.",
	reason.Volume:           "The pod can run only where its volume is. If that target was removed, join it again under the same name.",
	reason.Cordoned:         "Run `kubectl uncordon` on that virtual node, or remove its taint, when its target may take pods again.",
	reason.RuledOut:         seeTargets,
	reason.MemberRuledOut:   seeTargets,
	reason.NoNodeMatch:      "The pod's nodeSelector, affinity and tolerations choose a node in the target. Check them against that cluster's nodes.",
	reason.CapReached:       seePolicy,
	reason.ShareReached:     seePolicy,
	reason.InNoTier:         seePolicy,
	reason.PoliciesOverlap:  seePolicy,
	reason.PolicyMalformed:  seePolicy,
	reason.NoScheduler:      "Start that scheduler in the target, or correct the pod's or the Target's schedulerName.",
	reason.Queued:           "The target's queue has not admitted the pod. Ask it why.",
	reason.RejectsPods:      "Look at the kubelets and device plugins of that target.",
}

// adviceByWords is for what an API server or a scheduler has said, which comes with no code.
var adviceByWords = []struct{ sign, advice string }{
	{"Insufficient", freeOrAdd},
	{"exceeded quota", "Raise that ResourceQuota in the target."},
	{"is not open to this source", "Ask that target's administrator to open the namespace, with the command in its answer."},
	{"which differs from", "Rename the object that differs, or mark the source's as per-cluster if the target's own is the right one there."},
	{"was restored from", "See what a takeover would end with `kubectl outrigger takeover --dry-run`."},
	{"is forbidden", "Change the pod, or what refuses it in the target. It is offered again within 30 s."},
}

func adviceFor(why *reason.Explanation) (advice []string) {
	give := func(one string) {
		if one != "" && !slices.Contains(advice, one) {
			advice = append(advice, one)
		}
	}
	if label := why.NotOnNodes; label.Key != "" {
		give(fmt.Sprintf("Run `kubectl outrigger join %s --cluster-label %s=VALUE`, or edit that target's spec.clusterLabels.", label.Target, label.Key))
	}
	give(adviceByAwaits[why.Awaits])
	if why.Group != nil && why.Group.Spared == reason.WouldFail {
		give("Give the Job a podFailurePolicy that ignores DisruptionTarget, so that the group can start again in another target.")
	}
	if len(why.EmptyTiers) > 0 {
		give(seePolicy)
	}
	for _, answer := range append([]reason.Answer{{Reason: reason.Reason{Words: why.Words}}}, why.Answers...) {
		give(adviceByCode[answer.Code])
		for _, remedy := range adviceByWords {
			if strings.Contains(answer.Words, remedy.sign) {
				give(remedy.advice)
			}
		}
	}
	return advice
}
