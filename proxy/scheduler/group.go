package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"

	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/translate"
)

// servicePatience is how long after its newest pod was created a group waits for a Service that its pods name.
const servicePatience = 10 * time.Second

// membership is what a cycle knows of its pod's group. The zero value is none.
type membership struct {
	key  group.Key
	roll state.Roll
	// anchor is the virtual node behind which the group runs. assembling is set if it runs nowhere, or was given up.
	anchor     string
	assembling bool
	// apart is the key of its exclusive topology, if that tells clusters apart.
	apart string
	// podGroup is that of a gang, and gang what a target is told of it.
	podGroup      podgroup.Group
	gang          *v1alpha1.Gang
	replaceRecord func(*placement.GroupRecord)
}

// findGroup fills in the cycle's membership.
func (s *Scheduler) findGroup(c *cycle) {
	key, member := group.Of(c.pod)
	if !member {
		return
	}
	c.key, c.roll = key, s.State.Roll(key)
	// A JobSet is split into its Jobs even if only some of them are exclusive.
	members := slices.Concat([]*corev1.Pod{c.pod}, c.roll.Pending, podsOf(c.roll.Running))
	if i := slices.IndexFunc(members, func(pod *corev1.Pod) bool { return exclusive.Of(pod).Key != "" }); i >= 0 && c.keepsApart(members[i]) {
		if c.apart = exclusive.Of(c.pod).Key; key.Kind != group.KindPodGroup {
			c.key.Part = exclusive.PartOf(c.pod)
			c.roll = s.State.Roll(c.key)
		}
	}
	switch nodes := c.roll.Nodes(); {
	case len(nodes) == 0, c.roll.GivenUp:
		c.assembling = true
	case len(nodes) == 1:
		c.anchor = nodes[0]
	default:
		c.membership = membership{apart: c.apart} // Its pods were placed one by one, and are left so.
	}
}

// keepsApart reports whether a member's exclusive topology holds among the targets.
func (c *cycle) keepsApart(member *corev1.Pod) bool {
	return topology.TellsClustersApart(exclusive.Of(member).Key, c.levels) || len(c.roll.Nodes()) > 1
}

func (c *cycle) describeForGroup(target *placement.Target, known *fleet.State, levels *topology.Target) {
	gang := c.podGroup.Exists()
	native := gang && c.podGroup.Ref().API != podgroup.Plugins
	if gang && !native {
		target.GangScheduler = known.Spec.GangSchedulerName
	}
	switch {
	case c.anchor != "" && c.anchor != target.Node:
		target.Barred = reason.Reason{Code: reason.GroupElsewhere}
	case gang && !native && target.GangScheduler == "":
		target.Barred = reason.Reason{Code: reason.NoGangScheduler}
	case native && known.Spec.Self:
		target.Barred = reason.Reason{Code: reason.NativeGangOnSelf}
	case c.apart != "" && c.assembling && known.Summary != nil && !levels.Shows(c.apart):
		target.Barred = reason.Reason{Code: reason.Topology, Words: "its virtual node lacks the label " + c.apart + ", by which the exclusive topology tells clusters apart"}
	}
}

// apartFromOthers returns the anti-affinity that a controller has given a group's leader.
func apartFromOthers(members []*corev1.Pod, key string) *corev1.Affinity {
	for _, pod := range members {
		if template, err := translate.Template(pod); err == nil && !exclusive.Of(pod).Follows {
			return exclusive.Take(&template.Spec, key)
		}
	}
	return nil
}

func (s *Scheduler) shapeOf(c *cycle) (group.Shape, error) {
	live := slices.Concat(c.roll.Pending, podsOf(c.roll.Running))
	owner, err := s.Owners.Get(c.key, group.OwnerOf(c.pod), c.roll.Digest)
	if err != nil {
		return group.Shape{}, err
	}
	return group.ShapeOf(c.key, slices.Insert(live, 0, c.pod), s.Succeeded(c.key), owner), nil
}

func podsOf(entries []*state.Entry) (pods []*corev1.Pod) {
	for _, entry := range entries {
		pods = append(pods, entry.Pod)
	}
	return pods
}

// kindOf returns "" for a gang.
func kindOf(key group.Key) string {
	if key.Kind == group.KindPodGroup {
		return ""
	}
	return key.Kind
}

// describeStarted describes the group of a pod that joins it.
func (s *Scheduler) describeStarted(c *cycle) (*placement.Started, error) {
	running, started := podsOf(c.roll.Running), &placement.Started{Kind: kindOf(c.key), Name: c.key.Name, Node: c.anchor, Since: time.Now()}
	for _, entry := range c.roll.Running {
		started.Pool = max(started.Pool, entry.Claim.Pool) // The same one each time, of those that have any.
	}
	for _, pod := range running {
		if bound := podstatus.Condition(&pod.Status, corev1.PodScheduled); pod.Spec.NodeName != "" && bound != nil && bound.LastTransitionTime.Time.Before(started.Since) {
			started.Since = bound.LastTransitionTime.Time
		}
	}
	lacks := c.podGroup.Exists() && len(running)+len(s.Succeeded(c.key)) < c.podGroup.MinMember()
	if !c.podGroup.Exists() {
		shape, err := s.shapeOf(c)
		if err != nil {
			return nil, err
		}
		lacks = shape.Lacks(c.pod, running)
	}
	switch {
	case !lacks:
		started.Spared = reason.HasMinimum
	case slices.ContainsFunc(running, func(pod *corev1.Pod) bool { return !protocol.ClaimOf(pod).Grouped && !c.podGroup.Exists() }):
		started.Spared = reason.PlacedAlone
	default:
		started.Spared = group.Spared(running, func(name group.Owner) ([]byte, bool) {
			owner, err := s.Owners.Get(c.key, name, c.roll.Digest)
			return owner, err == nil
		})
	}
	return started, nil
}

// describeGroup works out the demand and the tiers from the members that are offered first, the group's core.
func (s *Scheduler) describeGroup(ctx context.Context, c *cycle) error {
	unit := c.unit
	unit.Group = &placement.Group{Kind: kindOf(c.key), Name: c.key.Name, ID: c.key.String(), Left: c.roll.Left}
	// Those in a silent target are given up, and stopped when it returns.
	unit.Group.Lingering = slices.ContainsFunc(c.roll.Leaving, func(entry *state.Entry) bool {
		return !slices.ContainsFunc(c.known, func(t knownTarget) bool { return t.Node == entry.Claim.Node && isSilent(t.node.Node()) })
	})
	if c.roll.GivenUp {
		unit.Group.Survivors = podsOf(c.roll.Running)
	}
	identity := c.key.String()
	var absent []group.Role
	if c.podGroup.Exists() {
		unit.Group.Record, c.replaceRecord = s.Records.OfGang(c.podGroup)
		unit.Group.MinMember, identity = c.podGroup.MinMember(), string(c.podGroup.GetUID())
	} else {
		shape, err := s.shapeOf(c)
		if err != nil {
			return err
		}
		unit.Group.Record, c.replaceRecord = s.Records.Of(ctx, c.key)
		absent = s.muster(c, shape)
	}
	return s.weighCore(c, identity, absent)
}

func isSilent(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1alpha1.UnreachableTaintKey })
}

// muster puts the core first among the unit's members, and returns the roles of the pods that are yet to come.
func (s *Scheduler) muster(c *cycle, shape group.Shape) []group.Role {
	unit := c.unit
	pods, members := make([]*corev1.Pod, len(unit.Members)), map[types.UID]placement.Member{}
	for i, m := range unit.Members {
		pods[i], members[m.Pod.UID] = m.Pod, m
	}
	roster := shape.Muster(pods, time.Now())
	for i, pod := range slices.Concat(roster.Core, roster.Others) {
		unit.Members[i] = members[pod.UID]
	}
	unit.Group.MinMember, unit.Group.ReadyAt = len(roster.Core), roster.ReadyAt
	if roster.Missing > 0 && (c.roll.Gated > 0 || roster.MissedAt.IsZero() || time.Now().Before(roster.MissedAt)) {
		unit.Group.MinMember, unit.Group.ReadyAt = len(pods)+roster.Missing, roster.MissedAt
	}
	for _, pod := range roster.Core {
		for _, name := range group.ServicesOf(pod) {
			due := pod.CreationTimestamp.Add(servicePatience)
			if _, err := s.services.Services(pod.Namespace).Get(name); err != nil && due.After(unit.Group.ReadyAt) {
				unit.Group.ReadyAt = due
			}
		}
	}
	return roster.Absent
}

func (s *Scheduler) weighCore(c *cycle, identity string, absent []group.Role) error {
	unit, core := c.unit, c.unit.Core()
	slices.Sort(core)
	pods, members := make([]*corev1.Pod, len(core)), make([]placement.Member, len(core))
	for i, member := range core {
		pods[i], members[i] = unit.Members[member].Pod, unit.Members[member]
	}
	for _, role := range absent {
		standIn, err := standInFor(role, c.pod)
		if err != nil {
			return fmt.Errorf("the template of its %s pods: %w", role.Name, err)
		}
		pods = append(pods, slices.Repeat([]*corev1.Pod{standIn}, role.Count)...)
	}
	policies, entries := s.policiesFor(c.pod.Namespace)
	tiers, ownTiers := policy.PlanGroup(policies, pods, entries, c.labels)
	allowed := s.applyLimits(c, pods, members)
	unit.Tiers = policy.Within(tiers, allowed)
	for uid, own := range ownTiers {
		ownTiers[uid] = policy.Within(own, allowed)
	}

	demands := make([]*placement.Demand, len(pods))
	for i, pod := range pods {
		if i > 0 && pod == pods[i-1] {
			demands[i] = demands[i-1]
			continue
		}
		claims := s.claimsOf(pod)
		demand, err := s.demandOf(c, pod, claims)
		if err != nil {
			return fmt.Errorf("pod %s: %w", pod.Name, err)
		}
		if ownTiers[pod.UID] != nil {
			demand = demand.UnderOwnPolicy()
		}
		if demands[i] = demand; i < len(core) {
			unit.Members[core[i]].OwnTiers, unit.Members[core[i]].Demand = ownTiers[pod.UID], demand
		} else if demands[i] = demand.Absent(); ownTiers[pod.UID] != nil {
			unit.Group.AbsentTiers = append(unit.Group.AbsentTiers, ownTiers[pod.UID])
		}
		c.ruleOutFor(pod, claims)
	}
	unit.Demand = placement.GroupDemand(identity, demands).Under(&c.rules, c.pod.Namespace, c.peers)
	return nil
}

// standInFor returns a proxy pod like those of a role that have yet to be created. Without a template, it is like the one that has.
func standInFor(role group.Role, present *corev1.Pod) (*corev1.Pod, error) {
	pod := present.DeepCopy()
	pod.Name, pod.UID = "("+role.Name+")", types.UID(role.Name)
	if role.Template == nil {
		return pod, nil
	}
	template := role.Template.DeepCopy()
	// The controller's own labels are on the pod alone, and a policy may choose by them.
	pod.Labels, pod.Annotations, pod.Spec = labels.Merge(present.Labels, template.Labels), template.Annotations, template.Spec
	pod.Spec.Priority, pod.Spec.PreemptionPolicy = present.Spec.Priority, present.Spec.PreemptionPolicy
	coredefaults.SetObjectDefaults_Pod(pod)
	delete(pod.Annotations, v1alpha1.ProfileAnnotation)
	return pod, election.Elect(pod, []string{present.Spec.SchedulerName})
}

// ruleOutFor applies the constraints and the volumes of another member.
func (c *cycle) ruleOutFor(member *corev1.Pod, claims []mounted) {
	required := nodeaffinity.GetRequiredNodeAffinity(election.ForVirtualNodes(member))
	for i := range c.targets {
		target := &c.targets[i]
		if matches, _ := required.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: target.Node, Labels: c.labels[target.Node]}}); !matches {
			target.RuledOut = cmp.Or(target.RuledOut, reason.Reason{Code: reason.MemberRuledOut, Name: member.Name})
		}
		for _, claim := range claims {
			if words := claim.bars(c.known[i].State); words != "" {
				target.Barred = cmp.Or(target.Barred, reason.Reason{Code: reason.Volume, Words: words})
			}
		}
	}
}
