package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// trace is the stock of one zone, in the format of SkyPilot's public spot traces.
type trace struct {
	Metadata struct {
		GapSeconds float64 `json:"gap_seconds"`
	} `json:"metadata"`
	// Data has the instances to be had in each step.
	Data []int `json:"data"`
}

// at begins again at the end.
func (t *trace) at(elapsed time.Duration) bool {
	return t.Data[int(elapsed.Seconds()/t.Metadata.GapSeconds)%len(t.Data)] > 0
}

func (t *trace) share() float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(t.Data), func(n int) bool { return n <= 0 }))) / float64(len(t.Data))
}

// readTraces returns those of a directory, the one with the least stock first.
func readTraces(directory string) (traces []*trace, _ error) {
	entries, err := os.ReadDir(directory)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		t := &trace{}
		content, err := os.ReadFile(filepath.Join(directory, entry.Name()))
		if err == nil {
			err = json.Unmarshal(content, t)
		}
		if err != nil || t.Metadata.GapSeconds < 1 || len(t.Data) == 0 {
			return nil, fmt.Errorf(`%s must be like {"metadata": {"gap_seconds": 195}, "data": [1, 0, 1]}: %w`, entry.Name(), cmp.Or(err, os.ErrInvalid))
		}
		traces = append(traces, t)
	}
	if err == nil && len(traces) < serviceZones {
		err = fmt.Errorf("%s has %d files that end in .json, and needs one for each of %d zones at least", directory, len(traces), serviceZones)
	}
	slices.SortStableFunc(traces, func(a, b *trace) int { return cmp.Compare(a.share(), b.share()) })
	return traces, err
}

// These were measured on the nine V100 zones of those traces ("Can't Be Late", NSDI 2024). Spells are in minutes.
var zoneShares = []float64{0.17, 0.45, 0.47, 0.59, 0.68, 0.76, 0.88, 0.89, 0.90}

const (
	medianWith, meanWith       = 33, 193
	medianWithout, meanWithout = 29, 111
	shareOfNone, gapSeconds    = 0.008, 195
)

// makeTraces draws each zone's spells from lognormal distributions, which are stretched to give it its share. Some outages hit all.
func makeTraces(seed uint64, length time.Duration) (traces []*trace) {
	random, steps := rand.New(rand.NewPCG(seed, 1)), max(1, int(length.Seconds()/gapSeconds))
	draw := func(median, mean float64) float64 {
		return median * math.Exp(random.NormFloat64()*math.Sqrt(2*math.Log(mean/median)))
	}
	alternate := func(share float64, with, without func() float64) (data []int) {
		for stocked := random.Float64() < share; len(data) < steps; stocked = !stocked {
			minutes, instances := without(), 0
			if stocked {
				minutes, instances = with(), 1
			}
			data = append(data, slices.Repeat([]int{instances}, min(steps, max(1, int(math.Round(minutes*60/gapSeconds)))))...)
		}
		return data[:steps]
	}
	anywhere := alternate(1-shareOfNone, func() float64 { return random.ExpFloat64() * meanWithout / shareOfNone }, func() float64 { return draw(medianWithout, meanWithout) })
	for _, share := range zoneShares {
		t, stretch := &trace{}, math.Sqrt(share*meanWithout/((1-share)*meanWith))
		t.Metadata.GapSeconds = gapSeconds
		t.Data = alternate(share, func() float64 { return draw(medianWith, meanWith) * stretch }, func() float64 { return draw(medianWithout, meanWithout) / stretch })
		for i := range t.Data {
			t.Data[i] *= anywhere[i]
		}
		traces = append(traces, t)
	}
	return traces
}

func TestMadeTracesHaveTheMeasuredStatistics(t *testing.T) {
	traces, none := makeTraces(1, 20*365*24*time.Hour), 0.0
	for i, zone := range traces {
		if got := zone.share(); math.Abs(got-zoneShares[i]) > 0.04 {
			t.Errorf("zone %d has stock for %.2f of the time, want %.2f", i, got, zoneShares[i])
		}
	}
	for step := range traces[0].Data {
		if !slices.ContainsFunc(traces, func(zone *trace) bool { return zone.Data[step] > 0 }) {
			none += 1 / float64(len(traces[0].Data))
		}
	}
	if none < shareOfNone/2 || none > shareOfNone*2 {
		t.Errorf("no zone has stock for %.4f of the time", none)
	}
}

func TestTracesAreReadFromADirectory(t *testing.T) {
	directory := t.TempDir()
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, data := range map[string]string{"a.json": "[2, 2]", "b.json": "[0, 1]", "c.json": "[0, 0]"} {
		write(name, `{"metadata": {"gap_seconds": 60}, "data": `+data+`}`)
	}
	traces, err := readTraces(directory)
	if err != nil || traces[0].at(0) || traces[1].at(0) || !traces[1].at(time.Minute) || !traces[2].at(time.Hour) {
		t.Fatalf("got %v, %v", traces, err)
	}
	write("d.json", `{"data": [1]}`)
	if _, err := readTraces(directory); err == nil {
		t.Error("a trace with no step was taken")
	}
}
