package numa

import (
	"math"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

const (
	// perZone is what LeastNUMANodes takes off for each zone. The kubelet allows 8 by default.
	perZone = fwk.MaxScore / 8
	// maxZonesToCombine bounds the search for the fewest zones, which doubles with each.
	maxZonesToCombine = 12
)

// score rates a node for a pod, given what is available there.
func (s ScoringStrategy) score(r *Report, available table, n need) int64 {
	if s.Type == LeastNUMANodes {
		return fewestZonesScore(r, available, n)
	}
	_, zones := admit(available, n)
	if !r.single || zones == nil {
		return 0
	}
	var sum float64
	for i, step := range n {
		sum += s.rate(r.resources, available[zones[i]], step.requests)
	}
	return int64(math.Round(sum / float64(len(n)) * float64(fwk.MaxScore)))
}

// rate returns from 0 to 1 for the zone that the kubelet would choose, by the parts of what is available there that a step takes.
func (s ScoringStrategy) rate(resources []corev1.ResourceName, available, requests row) float64 {
	var mean, weights float64
	least, most := 1.0, 0.0
	for i, amount := range requests {
		if amount == 0 {
			continue
		}
		part, weight := float64(amount)/float64(max(available[i], amount)), 1.0
		if listed := slices.IndexFunc(s.Resources, func(w schedulerconfig.Weight) bool { return w.Name == resources[i] }); listed >= 0 {
			weight = float64(s.Resources[listed].Weight)
		}
		mean, weights, least, most = mean+part*weight, weights+weight, min(least, part), max(most, part)
	}
	switch s.Type {
	case MostAllocated:
		return mean / weights
	case BalancedAllocation:
		return 1 - (most - least)
	default:
		return 1 - mean/weights
	}
}

// fewestZonesScore goes by the step that spans most zones. It adds half a zone's worth if all steps get the closest zones.
func fewestZonesScore(r *Report, available table, n need) int64 {
	if len(available) > maxZonesToCombine {
		return 0
	}
	available = available.clone()
	widest, closest := 0, true
	for _, s := range n {
		zones, nearest := fewestZones(r.distances, available, s.requests)
		if zones == 0 {
			return 0
		}
		widest, closest = max(widest, bits.OnesCount(zones)), closest && nearest
		for i, lacking := range s.requests {
			for zone := 0; zone < len(available) && !s.ends; zone++ {
				if taken := min(lacking, available[zone][i]); zones&(1<<zone) != 0 {
					available[zone][i], lacking = available[zone][i]-taken, lacking-taken
				}
			}
		}
	}
	score := fwk.MaxScore - int64(widest)*perZone
	if closest {
		score += perZone / 2
	}
	return max(score, 0)
}

// fewestZones returns, as a bit mask, the smallest set of zones that holds some requests, or 0. Nearest says
// that no other set of that size is closer together.
func fewestZones(distances [][]int64, available table, requests row) (zones uint, nearest bool) {
	for size := 1; size <= len(available) && zones == 0; size++ {
		shortest, chosen := int64(math.MaxInt64), int64(math.MaxInt64)
		for set := uint(1); set < 1<<len(available); set++ {
			if bits.OnesCount(set) != size {
				continue
			}
			sum, distance := make(row, len(requests)), int64(0)
			for from := range available {
				if set&(1<<from) == 0 {
					continue
				}
				sum.add(available[from], 1)
				for to := range available {
					distance += distances[from][to] * int64(set>>to&1)
				}
			}
			if shortest = min(shortest, distance); sum.holds(requests) && distance < chosen {
				zones, chosen = set, distance
			}
		}
		nearest = chosen == shortest
	}
	return zones, nearest
}
