package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"outrigger.dev/outrigger/internal/names"
)

// Checks is the report of `check`.
type Checks struct {
	Checks []Check `json:"checks"`
}

// Check is one test of an installation.
type Check struct {
	Name string `json:"name"`
	// Result is "ok", "warning", "failed" or "skipped".
	Result string `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

const resultOK, resultWarning, resultFailed, resultSkipped = "ok", "warning", "failed", "skipped"

func passed(format string, args ...any) Check {
	return Check{Result: resultOK, Detail: fmt.Sprintf(format, args...)}
}

func failed(cause error, fix string) Check {
	return Check{Result: resultFailed, Detail: cause.Error(), Fix: fix}
}

// warnings returns a warning with the same fix for each of some findings, in order.
func warnings(name, fix string, findings []string) (checks []Check) {
	for _, finding := range slices.Compact(slices.Sorted(slices.Values(findings))) {
		checks = append(checks, Check{Name: name, Result: resultWarning, Detail: finding, Fix: fix})
	}
	return checks
}

func skipped(format string, args ...any) Check {
	return Check{Result: resultSkipped, Detail: fmt.Sprintf(format, args...)}
}

func (c Check) named(name string) Check {
	c.Name = name
	return c
}

// Check tests a source and its targets, and changes nothing. It returns an error beside
// the report if a test failed.
func (c *Cluster) Check(ctx context.Context) (*Checks, error) {
	namespace, err := c.installedIn(ctx, names.Proxy)
	if errors.Is(err, errNotInstalled) {
		if namespace, agentErr := c.installedIn(ctx, names.Agent); agentErr == nil {
			return reportOf(c.checkAgent(ctx, namespace))
		}
	}
	targets, targetsErr := c.targets(ctx, "")
	if err = cmp.Or(targetsErr, err); err != nil {
		return nil, err
	}
	source, err := c.readHoldings(ctx, targets)
	if err != nil {
		return nil, err
	}
	results := make([][]Check, 1+len(targets))
	var running sync.WaitGroup
	running.Go(func() {
		results[0] = slices.Concat(c.checkSource(ctx, namespace), source.checkPods(), c.checkNeighbours(ctx), c.checkPolicies(ctx))
		if _, err := c.installedIn(ctx, names.Agent); err == nil {
			results[0] = append(results[0], c.checkOwnNamespaces(ctx)...)
		}
	})
	for i, t := range targets {
		running.Go(func() { results[1+i] = c.checkTarget(ctx, t, source) })
	}
	running.Wait()
	return reportOf(slices.Concat(results...))
}

func reportOf(checks []Check) (*Checks, error) {
	report := &Checks{Checks: checks}
	if slices.ContainsFunc(report.Checks, func(check Check) bool { return check.Result == resultFailed }) {
		return report, errors.New("some checks failed")
	}
	return report, nil
}

// Print implements Report.
func (c *Checks) Print(t *Terminal) {
	var rows [][]cell
	for i, check := range c.Checks {
		tone := map[string]colour{resultOK: green, resultFailed: red, resultWarning: yellow, resultSkipped: yellow}[check.Result]
		rows = append(rows, []cell{{tone, check.Result}, {text: check.Name}, {text: check.Detail}})
		// Warnings of one kind share their fix.
		if check.Fix != "" && (check.Result != resultWarning || i+1 == len(c.Checks) || c.Checks[i+1].Fix != check.Fix) {
			rows = append(rows, []cell{{}, {}, {bold, "Fix: " + check.Fix}})
		}
	}
	t.table(rows)
}
