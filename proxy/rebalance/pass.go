package rebalance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/preview"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/state"
)

// Reasons of the events on a pod that is moved, and on its policy.
const reasonRebalanced, reasonNotRebalanced = "Rebalanced", "NotRebalanced"

// pass is one look at the pods of one policy.
type pass struct {
	*Controller
	*memory
	policy *policy.Policy
	source *preview.Source
	// owned are its pods by their controller, and holders its placeholders.
	owned   map[types.UID][]*state.Entry
	holders []holder
	now     time.Time
}

type holder struct {
	*state.Entry
	record *placeholder.Record
}

func (p *pass) run(ctx context.Context) (err error) {
	p.prune(p.now)
	p.followMove()
	slices.SortFunc(p.holders, func(a, b holder) int { return placement.RankOf(a.Pod).Compare(placement.RankOf(b.Pod)) })
	for _, h := range p.holders {
		if delete(p.made, h.Pod.Name); h.Pod.DeletionTimestamp == nil {
			err = errors.Join(err, p.tend(ctx, h))
		}
	}
	if p.now.Sub(p.searchedAt) >= searchInterval && p.underWay == nil {
		p.searchedAt = p.now
		p.search(ctx)
	}
	return err
}

// podOf returns nil for a pod that has ended or gone.
func (p *pass) podOf(record *placeholder.Record) *state.Entry {
	if i := slices.IndexFunc(p.owned[record.Owner], func(e *state.Entry) bool { return e.Pod.UID == record.UID }); i >= 0 {
		return p.owned[record.Owner][i]
	}
	return nil
}

// settled reports whether all of an owner's pods are Ready.
func (p *pass) settled(owner types.UID) bool {
	return !slices.ContainsFunc(p.owned[owner], func(e *state.Entry) bool { return !isUp(e.Pod) })
}

// isStuck reports whether a placeholder should have gone long ago, as when its target is silent.
func (p *pass) isStuck(h holder) bool {
	return h.Pod.DeletionTimestamp != nil && p.now.Sub(h.Pod.DeletionTimestamp.Time) > time.Minute
}

func (p *pass) warn(pod, cause string) {
	p.Recorder.Eventf(p.policy.PlacementPolicy, nil, corev1.EventTypeWarning, reasonNotRebalanced, "Moving "+text.Truncate(pod, 100), "%s", text.Truncate("Pod "+pod+" stays, as "+cause, text.MaxMessage))
}

// followMove ends the move that is under way, once its replacement is Ready.
func (p *pass) followMove() {
	m := p.underWay
	if m == nil {
		return
	}
	if m.goneAt.IsZero() && p.podOf(m.Record) == nil {
		m.goneAt = p.now
	}
	heirs := slices.DeleteFunc(slices.Clone(p.owned[m.Owner]), func(e *state.Entry) bool { return m.elders.Has(e.Pod.UID) })
	arrived := slices.ContainsFunc(heirs, func(e *state.Entry) bool { return e.Bound && e.Claim.Nodes() == m.to })
	held := slices.ContainsFunc(p.holders, func(h holder) bool { return h.record.UID == m.UID && !p.isStuck(h) })
	if !held && (arrived || !m.goneAt.IsZero() && p.now.Sub(m.goneAt) > heirPatience) {
		p.State.EndHandover(m.Owner)
	}
	if !held && (!m.goneAt.IsZero() && len(heirs) > 0 && p.settled(m.Owner) || p.now.Sub(m.since) > longestMove) {
		p.State.EndHandover(m.Owner)
		p.end(arrived, p.now)
	}
}

func (p *pass) tend(ctx context.Context, h holder) error {
	record, entry := h.record, p.podOf(h.record)
	evicted := p.underWay != nil && p.underWay.UID == record.UID
	s := standing{
		age: p.now.Sub(h.Pod.CreationTimestamp.Time), heldFor: -1, awaits: protocol.Awaits(&h.Pod.Status), leaving: evicted || entry == nil || entry.Pod.DeletionTimestamp != nil,
		clear:     p.underWay == nil && p.settled(record.Owner),
		heirWaits: slices.ContainsFunc(p.owned[record.Owner], func(e *state.Entry) bool { return protocol.Pending(e.Pod) && !e.Bound }),
	}
	if scheduled := podstatus.Condition(&h.Pod.Status, corev1.PodScheduled); h.Pod.Spec.NodeName != "" && scheduled != nil {
		s.heldFor = max(0, p.now.Sub(scheduled.LastTransitionTime.Time))
	}
	var gain placement.Move
	switch {
	case s.leaving && s.heldFor >= 0 && p.underWay == nil:
		p.begin(h) // An earlier leader has evicted it, or it has ended by itself.
	case evicted && p.now.Sub(p.underWay.since) > longestMove:
		s.goneFor = heirPatience // It will not go, as for a finalizer.
	case evicted && !p.underWay.goneAt.IsZero():
		s.goneFor = p.now.Sub(p.underWay.goneAt)
	case s.leaving && !evicted:
		s.goneFor = heirPatience
	case !s.leaving:
		if s.wanted = movable(entry.Pod, p.policy, p.source.Claim, p.now) && !p.rests(record.Owner, p.now); s.wanted && s.heldFor >= 0 {
			gain, s.wanted = p.gainAt(entry, h)
		}
	}
	switch s.next() {
	case giveUp:
		if p.retryLater(record.Owner, p.now); s.wanted && s.heldFor > longestHold {
			p.rest(record.Owner, p.now)
			p.warn(record.Pod, "it could not be evicted within "+longestHold.String()+": its disruption budget refused, or its owner's other pods were not Ready")
		}
		return p.delete(ctx, h.Pod)
	case handOver:
		return p.delete(ctx, h.Pod)
	case evict:
		return p.evict(ctx, entry.Pod, h, gain)
	default:
		return nil
	}
}

// gainAt goes by the pod as it is, and not by what the placeholder says of it.
func (p *pass) gainAt(entry *state.Entry, h holder) (placement.Move, bool) {
	standIn := placeholder.For(entry.Pod, entry.Claim, p.policy.PlacementPolicy, p.Image)
	standIn.UID = h.Pod.UID
	unit, view := p.source.Describe([]*corev1.Pod{standIn}, nil, p.now)
	if unit.Problem != "" || !p.source.Admits(entry.Pod, h.Claim.Node) {
		return placement.Move{}, false
	}
	return placement.MoveTo(unit, view, h.Claim)
}

func (p *pass) begin(h holder) {
	p.underWay = &move{Record: h.record, to: h.Claim.Nodes(), since: p.now, elders: sets.New(h.record.UID)}
	for _, entry := range p.owned[h.record.Owner] {
		if entry.Bound {
			p.underWay.elders.Insert(entry.Pod.UID)
		}
	}
	p.State.BeginHandover(h.record.Owner, cache.MetaObjectToName(h.Pod), h.Claim.Nodes())
}

func (p *pass) evict(ctx context.Context, pod *corev1.Pod, h holder, gain placement.Move) error {
	p.begin(h) // First, as the replacement may be there before the answer is.
	if err := p.Evict(ctx, pod); err != nil {
		p.underWay = nil
		p.State.EndHandover(h.record.Owner)
		switch _, answered := errors.AsType[*apierrors.StatusError](err); {
		case apierrors.IsTooManyRequests(err), apierrors.IsNotFound(err), apierrors.IsConflict(err):
			return nil // Its budget says not yet, or it has gone by itself.
		case answered:
			p.rest(h.record.Owner, p.now)
			p.warn(pod.Name, "it cannot be evicted: "+err.Error())
			return nil
		default:
			return err
		}
	}
	p.securing = podstatus.Condition(&h.Pod.Status, corev1.PodScheduled).LastTransitionTime.Sub(h.Pod.CreationTimestamp.Time)
	note := describe(pod.Name, gain)
	p.Recorder.Eventf(pod, p.policy.PlacementPolicy, corev1.EventTypeNormal, reasonRebalanced, "Evicting", "%s", note)
	p.Recorder.Eventf(p.policy.PlacementPolicy, pod, corev1.EventTypeNormal, reasonRebalanced, "Evicting", "%s", note)
	return nil
}

func describe(pod string, m placement.Move) string {
	why := "a lower price"
	if m.EarlierTier {
		why = "an earlier tier"
	}
	saving := fmt.Sprintf("It saves %s an hour", m.Before-m.After)
	if m.Before == placement.Unpriced || m.After == placement.Unpriced {
		saving = "Its saving is not known, as a price is missing"
	} else if m.After > m.Before {
		saving = fmt.Sprintf("It costs %s more an hour", m.After-m.Before)
	}
	return fmt.Sprintf("Moving %s from %s to %s, for %s. %s.", pod, m.From, m.To, why, saving)
}
