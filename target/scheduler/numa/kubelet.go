package numa

import (
	"fmt"
	"slices"
)

// row has an amount for each of a report's resources, and table a row for each of its zones.
type (
	row   []int64
	table []row
)

func (r row) isZero() bool {
	return !slices.ContainsFunc(r, func(amount int64) bool { return amount != 0 })
}

func (r row) holds(requests row) bool {
	for i, amount := range requests {
		if amount > 0 && r[i] < amount {
			return false
		}
	}
	return true
}

func (r row) add(other row, sign int64) {
	for i, amount := range other {
		r[i] += sign * amount
	}
}

func (t table) clone() table {
	clone := make(table, len(t))
	for zone, amounts := range t {
		clone[zone] = slices.Clone(amounts)
	}
	return clone
}

// admit does as a kubelet with the policy single-numa-node: each step takes the first zone that has all it
// requests. It returns what is then available, and the zone of each step, or nil for a TopologyAffinityError.
func admit(available table, n need) (after table, zones []int) {
	after = available.clone()
	// What an init container has passed on must be used first, which ties later containers to its zone.
	var passedOn row
	tiedTo := -1
	for _, s := range n {
		lacking, tied := slices.Clone(s.requests), false
		for i, amount := range passedOn {
			if reused := min(amount, lacking[i]); reused > 0 {
				lacking[i], passedOn[i], tied = lacking[i]-reused, amount-reused, true
			}
		}
		zone := slices.IndexFunc(after, func(free row) bool { return free.holds(lacking) })
		if tied {
			zone = tiedTo
		}
		if zone < 0 || !after[zone].holds(lacking) {
			return nil, nil
		}
		after[zone].add(lacking, -1)
		if zones = append(zones, zone); s.ends {
			if zone != tiedTo {
				passedOn, tiedTo = make(row, len(s.requests)), zone
			}
			passedOn.add(s.requests, 1)
		}
	}
	return after, zones
}

// maxStates bounds what inAnyOrder looks at. A node with more waits for its next report.
const maxStates = 2000

// outcomes is what may come of admitting some pods.
type outcomes struct {
	// ends are what is available after each order in which all are admitted.
	ends []table
	// fails is set if one is refused in some order, and unknown if there were too many to try.
	fails, unknown bool
}

// inAnyOrder tries the orders in which some pods may reach the kubelet. They are bound at
// the same time, so it is not the one in which they were scheduled.
func inAnyOrder(available table, pods []need) (o outcomes) {
	var kinds []need
	var counts []int
	for _, n := range pods {
		i := slices.IndexFunc(kinds, n.equal)
		if i < 0 {
			i, kinds, counts = len(kinds), append(kinds, n), append(counts, 0)
		}
		counts[i]++
	}
	if len(kinds) <= 1 {
		end, all := admitInOrder(available, pods)
		return outcomes{ends: []table{end}, fails: !all}
	}
	seen := map[string]bool{}
	var from func(available table, left int)
	from = func(available table, left int) {
		state := fmt.Sprint(counts, available)
		if o.unknown = len(seen) >= maxStates; o.unknown || seen[state] {
			return
		}
		if seen[state] = true; left == 0 {
			o.ends = append(o.ends, available)
		}
		for i, n := range kinds {
			if counts[i] == 0 {
				continue
			}
			after, _ := admit(available, n)
			if o.fails = o.fails || after == nil; after != nil {
				counts[i]--
				from(after, left-1)
				counts[i]++
			}
		}
	}
	from(available, len(pods))
	return o
}

// admitsAll reports whether the kubelet is sure to admit some pods after others that it has admitted.
func admitsAll(available table, admitted, coming []need) bool {
	if hasZoneForAll(available, slices.Concat(admitted, coming)) {
		return true
	}
	before := inAnyOrder(available, admitted)
	return !before.unknown && len(before.ends) > 0 && !slices.ContainsFunc(before.ends, func(available table) bool {
		after := inAnyOrder(available, coming)
		return after.fails || after.unknown
	})
}

// admitInOrder returns what is available after those of some pods that are admitted, and whether all are.
func admitInOrder(available table, pods []need) (_ table, all bool) {
	all = true
	for _, n := range pods {
		if after, _ := admit(available, n); after != nil {
			available = after
		} else {
			all = false
		}
	}
	return available, all
}

// hasZoneForAll reports whether one zone could take all of some pods, so that no order can fail. That does
// not follow for a pod that an init container can tie to another zone.
func hasZoneForAll(available table, pods []need) bool {
	sum := make(row, len(available[0]))
	for _, n := range pods {
		if len(n) > 1 && slices.ContainsFunc(n, func(s step) bool { return s.ends }) {
			return false
		}
		sum.add(n.peak(), 1)
	}
	return slices.ContainsFunc(available, func(free row) bool { return free.holds(sum) })
}
