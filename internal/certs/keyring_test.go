package certs

import (
	"testing"
	"time"
)

const host = "outrigger-webhook.ops.svc"

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func mustIssue(t *testing.T, host string, now time.Time) *pair {
	t.Helper()
	p, err := issue(host, now)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestDecodeDropsWhatCannotBeServed(t *testing.T) {
	good := mustIssue(t, host, epoch)
	if decode(keyring{newest: good}.encode(), host, epoch).newest == nil {
		t.Error("a good pair was dropped")
	}
	for name, p := range map[string]*pair{
		"empty":         {},
		"not PEM":       {certPEM: []byte("x"), keyPEM: []byte("y")},
		"another's key": {certPEM: good.certPEM, keyPEM: mustIssue(t, host, epoch).keyPEM},
		"another host":  mustIssue(t, "outrigger-webhook.other.svc", epoch),
		"expired":       mustIssue(t, host, epoch.Add(-lifetime-time.Second)),
		"not yet valid": mustIssue(t, host, epoch.Add(2*backdate)),
	} {
		if got := decode(keyring{newest: p, previous: p}.encode(), host, epoch); got != (keyring{}) {
			t.Errorf("%s: was kept", name)
		}
	}
}

// Over years of wake-ups, with one wiped Secret, both the bundle before a step
// and the one after it cover the pairs served before and after it.
func TestRotationNeverBreaksTrust(t *testing.T) {
	var (
		data    map[string][]byte
		trusted trust
		served  *pair
		wiped   bool
	)
	serials := map[string]bool{}
	for now := epoch; now.Before(epoch.Add(3 * lifetime)); {
		if !wiped && now.After(epoch.Add(lifetime)) {
			data, wiped = nil, true
		}
		ring, err := decode(data, host, now).next(host, served, trusted, now)
		if err != nil {
			t.Fatal(err)
		}
		nextTrusted := trust{ring.bundle()}
		nextServed := ring.toServe(nextTrusted, now)
		if served != nil && (!trusted.covers(nextServed) || !nextTrusted.covers(served)) {
			t.Fatalf("at %s, an API server or a replica that is one step behind fails", now)
		}
		if left := nextServed.Leaf.NotAfter.Sub(now); left < lifetime/4 {
			t.Fatalf("at %s, the certificate has only %s left", now, left)
		}
		data, trusted, served = ring.encode(), nextTrusted, nextServed
		serials[served.Leaf.SerialNumber.String()] = true

		wait := ring.untilNextStep(now)
		if ring.previous == nil && ring.newest.renewal().Sub(now) > 10*24*time.Hour {
			wait = 9 * 24 * time.Hour // Nothing is due.
		}
		now = now.Add(wait)
	}
	if len(serials) < 5 {
		t.Errorf("%d certificates were served, want at least 5", len(serials))
	}
}

func TestAnUntrustedCertificateDoesNotTakeOver(t *testing.T) {
	ring := keyring{newest: mustIssue(t, host, epoch), previous: mustIssue(t, host, epoch.Add(-time.Hour))}
	// One of the two webhooks has the new bundle.
	partly := trust{ring.bundle(), ring.previous.certPEM}
	later := epoch.Add(2 * overlap)

	if ring.toServe(partly, later) != ring.previous {
		t.Error("the new certificate is served")
	}
	if next, err := ring.next(host, nil, partly, later); err != nil || next != ring {
		t.Errorf("the old certificate was dropped (error: %v)", err)
	}
	if next, err := ring.next(host, nil, trust{ring.bundle()}, later); err != nil || next.previous != nil {
		t.Errorf("the old certificate outlives the overlap (error: %v)", err)
	}
}
