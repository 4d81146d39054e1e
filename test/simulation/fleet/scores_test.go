package fleet

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

func mean(waits []time.Duration) float64 {
	var sum float64
	for _, wait := range waits {
		sum += wait.Seconds()
	}
	return sum / float64(max(1, len(waits)))
}

func percentile(waits []time.Duration, share float64) float64 {
	if len(waits) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(waits))[int(share*float64(len(waits)-1))].Seconds()
}

func printScores(out io.Writer, scores map[string]map[string]*score) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	for _, scene := range scenes {
		best := scores[scene][oracleName]
		if best == nil {
			continue // -run has left it out.
		}
		if scene == serviceScene {
			row("\n%s\tcost\t÷ oracle\treplicas up", scene)
		} else {
			row("\n%s: %d\tmean wait\t÷ oracle\tp95\t÷ oracle\tnodes bought\t÷ needed\trestarts\ttheir mean wait\tmean of %d with no stock anywhere",
				scene, len(best.waits), len(best.stranded))
		}
		for _, c := range contenders {
			switch s := scores[scene][c.name]; {
			case s == nil:
			case scene == serviceScene:
				row("%s\t%.0f\t%.3f\t%.1f%%", c.name, s.spent, s.spent/best.spent, 100*s.served.Seconds()/s.wanted.Seconds())
			default:
				row("%s\t%.0f s\t%.3f\t%.0f s\t%.3f\t%d\t%.3f\t%d\t%.0f s\t%.0f s", c.name, mean(s.waits), mean(s.waits)/mean(best.waits), percentile(s.waits, 0.95),
					percentile(s.waits, 0.95)/percentile(best.waits, 0.95), s.bought, float64(s.bought)/float64(s.needed), len(s.restarts), mean(s.restarts), mean(s.stranded))
			}
		}
	}
	_ = table.Flush() // A test's output does not fail.
}

// plotWaits draws the share of the jobs that have a GPU, against the time since they arrived.
func plotWaits(path string, scores map[string]*score) error {
	const left, top, width, height, minutes = 50, 30, 560, 240, 20
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 320" font-family="sans-serif" font-size="12"><rect width="640" height="320" fill="white"/>`)
	draw(`<text x="%d" y="18">Jobs that have a GPU, by minutes since they arrived (simulated, a third of the clouds silent)</text>`, left)
	for step := range 5 {
		x, y := left+step*width/4, top+step*height/4
		draw(`<path d="M%d %dh%d" stroke="#ddd"/><text x="%d" y="%d" text-anchor="end">%d%%</text>`, left, y, width, left-6, y+4, 100-25*step)
		draw(`<text x="%d" y="%d" text-anchor="middle">%d</text>`, x, top+height+18, step*minutes/4)
	}
	for i, c := range contenders {
		if scores[c.name] == nil {
			continue
		}
		waits, colour := slices.Sorted(slices.Values(scores[c.name].waits)), []string{"#999999", "#e69f00", "#cc79a7", "#0072b2", "#000000"}[i]
		var points []string
		for x := 0; x <= width; x += 2 {
			started, _ := slices.BinarySearch(waits, time.Duration(x+1)*minutes*time.Minute/width)
			points = append(points, fmt.Sprintf("%d,%d", left+x, top+height-height*started/max(1, len(waits))))
		}
		draw(`<polyline fill="none" stroke="%s" stroke-width="1.5" points="%s"/>`, colour, strings.Join(points, " "))
		draw(`<text x="%d" y="%d" fill="%s">%s</text>`, left+width-190, top+height-90+18*i, colour, c.name)
	}
	draw(`</svg>`)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
