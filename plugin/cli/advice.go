package cli

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// remedy is one piece of advice, in the forms that suit different users. The first whose right the user has is given.
type remedy []form

type form struct {
	needs right
	words string
}

func forAnyone(words string) remedy {
	return remedy{{words: words}}
}

// either returns advice for the user who has a right, and for any other.
func either(needs right, words, otherwise string) remedy {
	return remedy{{needs, words}, {words: otherwise}}
}

func (r remedy) to(may rights) string {
	if i := slices.IndexFunc(r, func(f form) bool { return may(f.needs) }); i >= 0 {
		return r[i].words
	}
	return ""
}

// aboutPolicy is for a change to a PlacementPolicy.
func aboutPolicy(change string) remedy {
	return either(editPolicies, "See `kubectl describe placementpolicies` in the pod's namespace: "+change+".",
		"Ask whoever writes this namespace's PlacementPolicies to "+change+".")
}

// aboutClusterPolicy is for a change to a ClusterPlacementPolicy.
func aboutClusterPolicy(change string) remedy {
	return either(editClusterPolicies, "See `kubectl describe clusterplacementpolicies`: "+change+".", askPlatform+change+".")
}

const askPlatform = "Ask your platform team to "

var (
	freeOrAdd = either(operate, "Free or add what is insufficient, or ask for less. Declaring scaleUp.pools sends the pod straight to a target that can grow it.",
		"Wait for room, end pods that you no longer need, or ask for less. Your platform team can add what is insufficient.")
	seeTargets = remedy{
		{listNodes, "Compare the pod's outrigger.dev/target-constraints with `kubectl get nodes --show-labels`."},
		{seeStatus, "Compare the pod's outrigger.dev/target-constraints with the labels in `kubectl outrigger status -o wide`."},
		{words: "Compare the pod's outrigger.dev/target-constraints with its targets' labels."},
	}
	mendLink = either(operate, "Mend the link to that target: see `kubectl outrigger status`. If it is gone for good, `kubectl outrigger unjoin` it.",
		askPlatform+"mend the link to that target.")
	findVolume = either(operate, "The pod can run only where its volume is. If that target was removed, join it again under the same name.",
		"The pod can run only where its volume is. If that target was removed, ask your platform team to join it again.")
	emptyTier = aboutPolicy("give each tier a targetSelector that matches a target")
)

var adviceByAwaits = map[reason.Awaits]remedy{
	reason.AnyTarget: either(operate, "Add a target with `kubectl outrigger join CONTEXT`.", askPlatform+"add a target."),
	reason.ScaleUp: either(operate, "Nothing, if that cluster's autoscaler is at work. A shorter scaleUp.timeout on the target moves the pod sooner.",
		"Nothing, if that cluster's autoscaler is at work."),
	reason.Exhausted: either(operate, "No autoscaler has delivered. Raise a pool's limit or the cloud's quota, or join another target.",
		"No autoscaler has delivered. "+askPlatform+"raise a pool's limit or the cloud's quota."),
	reason.Cheaper:           aboutPolicy("shorten waitForCheaper, unless the pod can wait until then"),
	reason.InLine:            forAnyone("Nothing: its turn comes by priority, then age. The first pod in line shows what the targets say now."),
	reason.UnreachableTarget: mendLink,
	reason.Members:           forAnyone("Create the other pods, or see their owner's events for why it has not. Or lower the group's size. The label outrigger.dev/group: none places pods one by one."),
}

// adviceByCode is for the reasons that keep a pod from a target where it was meant to be able to run.
var adviceByCode = map[reason.Code]remedy{
	reason.Insufficient: freeOrAdd,
	reason.TooFewFit:    freeOrAdd,
	reason.PoolTooSmall: either(operate, "Raise the limit of the pool that such pods use, and its maxNodes if the target declares one, or make the group smaller.",
		"Make the group smaller, or ask your platform team to raise the limit of the pool that such pods use."),
	reason.WouldStartInPart: forAnyone("Where only a part would start, free room for the rest, or wait: room is saved up for a group that has waited 10 minutes."),
	reason.GroupGivenUp:     forAnyone("Its pods there were ended, as one could not be replaced within scaleUp.timeout. Their owner creates new ones after a pause."),
	reason.Cordoned: either(editNodes, "Run `kubectl uncordon` on that virtual node, or remove its taint, when its target may take pods again.",
		"That target is cordoned or tainted. Ask your platform team when it will take pods again."),
	reason.OverPrice:       forAnyone("Ask for a cheaper model, or have the maxPrice of that policy raised."),
	reason.NoPrice:         either(operate, "Give that target a price in spec.prices, if only 0.", askPlatform+"give that target a price."),
	reason.NoNodeMatch:     forAnyone("The pod's nodeSelector, affinity and tolerations choose a node in the target. Check them against that cluster's nodes."),
	reason.CapReached:      aboutPolicy("raise the cap, unless the pod can wait for others in that tier to end"),
	reason.ShareReached:    aboutPolicy("change the weights or the strategy, unless the pod can wait for the other tiers to fill"),
	reason.PoliciesOverlap: aboutPolicy("narrow the podSelectors, so that only one chooses this pod"),
	reason.PolicyMalformed: aboutPolicy("correct the one that is malformed"),
	reason.TooManyPolicies: aboutPolicy("delete or merge some of them"),
	reason.NoScheduler: either(operate, "Start that scheduler in the target, or correct the pod's or the Target's schedulerName.",
		"Correct the pod's schedulerName, or ask your platform team to start that scheduler in the target."),
	reason.Queued:      forAnyone("The target's queue has not admitted the pod. Ask it why."),
	reason.RejectsPods: either(operate, "Look at the kubelets and device plugins of that target.", askPlatform+"look at the kubelets and device plugins of that target."),

	reason.ClusterCapReached: {
		{editClusterPolicies, "It starts when other pods under that cap end. To raise the cap, see `kubectl describe clusterplacementpolicies`."},
		{seeStatus, "It starts when other pods under that cap end: `kubectl outrigger status` shows its use. Only your platform team can raise it."},
		{words: "It starts when other pods under that cap end. Only your platform team can raise it."},
	},
	reason.ClusterCapTooSmall:     aboutClusterPolicy("raise the cap, unless you can ask for less, as waiting will not help"),
	reason.ClusterShareReached:    aboutClusterPolicy("change the weights or the strategy, unless the pod can wait for the other tiers to fill"),
	reason.ClusterPolicyMalformed: aboutClusterPolicy("correct the ClusterPlacementPolicy that is malformed"),
}

// adviceByExclusion is for the reasons that someone meant. They are the cause only if they leave the pod no target.
var adviceByExclusion = map[reason.Code]remedy{
	reason.RuledOut:       seeTargets,
	reason.MemberRuledOut: seeTargets,
	reason.NoSuchModel: either(operate, "Add a model that a target has to the annotation outrigger.dev/accelerators, or declare its pool in that target's scaleUp.pools.",
		"Add a model that a target has to the annotation outrigger.dev/accelerators."),
	reason.NoBetter:          forAnyone("Nothing: this is a placeholder, which goes again if it finds no better place for its pod."),
	reason.ClusterLabels:     forAnyone("Compare the nodeSelector and affinity of the pod, and of the others in its group, with each target's name and spec.clusterLabels."),
	reason.InNoTier:          aboutPolicy("add a tier for a target that the pod can use"),
	reason.InNoClusterTier:   aboutClusterPolicy("allow this namespace a target that the pod can use"),
	reason.TargetNotAdmitted: aboutClusterPolicy("set admitNamespacedTargets, if this namespace's own Targets are to be used"),
	reason.KeptForOthers: either(operate, "Widen that ClusterTarget's namespaceSelector, if this namespace is to use it.",
		"If you need a target that is kept for other namespaces, ask your platform team."),
}

// adviceByWords is for what an API server or a scheduler has said, which comes with no code.
var adviceByWords = []struct {
	sign string
	remedy
}{
	{"Insufficient", freeOrAdd},
	{"PersistentVolumeClaims", forAnyone("A claim has no volume in that target, and no new node will help. See that its StorageClass exists there: the claim's copy has events that say more.")},
	{v1alpha1.VolumeAnnotation + "=", forAnyone("Annotate the claim as that answer says.")},
	{"exceeded quota", either(operate, "Raise that ResourceQuota in the target.", "Ask that target's administrator to raise that ResourceQuota.")},
	{"ElasticQuota ", forAnyone("It starts there when other pods under that ElasticQuota end, or those that use the others' min. That target's administrator can raise the quota.")},
	{"is not open to this source", forAnyone("Ask that target's administrator to open the namespace, with the command in its answer.")},
	{"which differs from", forAnyone("Rename the object that differs, or mark the source's as per-cluster if the target's own is the right one there.")},
	{"its own NetworkPolicy", forAnyone("Ask that target's administrator to narrow its NetworkPolicy, or allow the same in yours.")},
	{"was restored from", either(operate, "See what a takeover would end with `kubectl outrigger takeover --dry-run`.", askPlatform+"finish restoring this cluster.")},
	{"is forbidden", forAnyone("Change the pod, or what refuses it in the target. It is offered again within 30 s.")},
}

func adviceFor(why *reason.Explanation, may rights) (advice []string) {
	give := func(r remedy) {
		if words := r.to(may); words != "" && !slices.Contains(advice, words) {
			advice = append(advice, words)
		}
	}
	if label := why.NotOnNodes; label.Key != "" {
		give(either(operate, fmt.Sprintf("Run `kubectl outrigger join %s --cluster-label %s=VALUE`, or edit that target's spec.clusterLabels.", label.Target, label.Key),
			fmt.Sprintf("Select %s in the annotation outrigger.dev/target-constraints, or ask your platform team to make it a cluster label of %s.", label.Key, label.Target)))
	}
	// An autoscaler cannot help a pod that waits for a volume.
	if !strings.Contains(why.At(why.Place).Words, "PersistentVolumeClaims") {
		give(adviceByAwaits[why.Awaits])
	}
	if why.Group != nil && why.Group.Spared == reason.WouldFail {
		give(forAnyone("Give the Job a podFailurePolicy that ignores DisruptionTarget, so that the group can start again in another target."))
	}
	for _, answer := range append([]reason.Answer{{Reason: reason.Reason{Words: why.Words}}}, causesOf(why)...) {
		if answer.Code == reason.Volume && !strings.Contains(answer.Words, v1alpha1.VolumeAnnotation+"=") {
			give(findVolume)
		}
		give(adviceByCode[answer.Code])
		give(adviceByExclusion[answer.Code])
		for _, known := range adviceByWords {
			if strings.Contains(answer.Words, known.sign) {
				give(known.remedy)
			}
		}
	}
	if len(why.EmptyTiers) > 0 {
		give(emptyTier)
	}
	return advice
}

// causesOf returns the answers of the targets that a pod was meant to be able to use, or all if there is none.
func causesOf(why *reason.Explanation) []reason.Answer {
	causes := slices.DeleteFunc(slices.Clone(why.Answers), func(a reason.Answer) bool { return adviceByExclusion[a.Code] != nil })
	if len(causes) == 0 {
		return why.Answers
	}
	return causes
}

// adviceForReplica names the remedy for a claim that keeps all the replicas of a Deployment in one cluster.
func adviceForReplica(pod *corev1.Pod, why *reason.Explanation) (advice []string) {
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "ReplicaSet" {
		return nil
	}
	for _, claim := range volume.ClaimNames(pod) {
		if slices.ContainsFunc(why.Answers, func(a reason.Answer) bool {
			return a.Code == reason.Volume && strings.HasPrefix(a.Words, volume.Behind(claim, ""))
		}) {
			advice = append(advice, fmt.Sprintf("Claim %s ties every replica to the one cluster that has its volume. If that is only a cache, give each target its own: "+
				"`kubectl annotate pvc %[1]s --namespace %s --overwrite %s=%s`.", claim, pod.Namespace, v1alpha1.VolumeAnnotation, v1alpha1.VolumePerCluster))
		}
	}
	return advice
}
