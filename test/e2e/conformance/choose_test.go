package conformance

import (
	"cmp"
	_ "embed"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	//go:embed left-out.txt
	leftOutFile string
	//go:embed sample.txt
	sampleFile string
)

// group is a heading of one of those files, and the patterns under it.
type group struct {
	heading  string
	patterns []*regexp.Regexp
}

func (g group) matches(name string) bool {
	return slices.ContainsFunc(g.patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
}

// chooseSpecs returns the names of the specs to run, and logs how many are left out, and why.
func chooseSpecs(t *testing.T) []string {
	all := listSpecs(t)
	wanted := group{patterns: []*regexp.Regexp{compile(t, cmp.Or(os.Getenv(specsVariable), `\[Conformance\]`))}}
	if *sample {
		wanted = parseGroups(t, sampleFile, all)[0]
	}
	specs := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !wanted.matches(name) })
	for _, reason := range parseGroups(t, leftOutFile, all) {
		before := len(specs)
		if specs = slices.DeleteFunc(specs, reason.matches); len(specs) < before {
			t.Logf("Left out %3d: %s", before-len(specs), reason.heading)
		}
	}
	if len(specs) == 0 {
		t.Fatalf("No spec is chosen. %s has all their names.", tool("results/all.jsonl"))
	}
	return specs
}

func listSpecs(t *testing.T) []string {
	path := tool("results/all.jsonl")
	cmd := exec.CommandContext(t.Context(), tool("specs"), "--ginkgo.dry-run", "--provider=skeleton", "--results="+path)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("listing the specs: %v: %s", err, out[max(0, len(out)-2000):])
	}
	var names []string
	for _, r := range readResults(t, path) {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// parseGroups fails on a pattern that matches no spec, as after an update that renames one.
func parseGroups(t *testing.T, file string, all []string) (groups []group) {
	for line := range strings.Lines(file) {
		switch text := strings.TrimSpace(line); {
		case text == "" || text[0] == '#':
		case line[0] != ' ':
			groups = append(groups, group{heading: text})
		case len(groups) == 0:
			t.Fatalf("The pattern %q has no heading.", text)
		default:
			pattern := compile(t, text)
			if !slices.ContainsFunc(all, pattern.MatchString) {
				t.Errorf("No spec matches %q.", text)
			}
			last := &groups[len(groups)-1]
			last.patterns = append(last.patterns, pattern)
		}
	}
	if t.Failed() {
		t.FailNow()
	}
	return groups
}

func compile(t *testing.T, pattern string) *regexp.Regexp {
	t.Helper()
	compiled, err := regexp.Compile(pattern)
	must(t, err)
	return compiled
}
