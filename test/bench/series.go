package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// series is the values of one measure.
type series []float64

// quantile goes by the nearest rank, so it is a value that was measured.
func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[max(0, int(math.Ceil(q*float64(len(s))))-1)]
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) mean() (mean float64) {
	for _, value := range s {
		mean += value / float64(len(s))
	}
	return mean
}

// String gives the median, and the range if there is one.
func (s series) String() string {
	if low, high := rounded(slices.Min(s)), rounded(slices.Max(s)); low != high {
		return fmt.Sprintf("%s (%s to %s)", rounded(s.median()), low, high)
	}
	return rounded(s[0])
}

// over divides run by run.
func (s series) over(base series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / base[i]
	}
	return ratios
}

func each[T any](runs []T, measure func(T) float64) series {
	values := make(series, len(runs))
	for i, run := range runs {
		values[i] = measure(run)
	}
	return values
}

// rounded keeps three digits, at most three of them after the point.
func rounded(value float64) string {
	if value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(value))))
	return strconv.FormatFloat(value, 'f', min(max(decimals, 0), 3), 64)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
