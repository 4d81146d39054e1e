package certs

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A change of certificate is timed from the new one's date of issue, so every
// replica takes the same steps with no state but the Secret.
const (
	// settle gives every API server time to load the new bundle before the new
	// certificate is served.
	settle = time.Minute
	// overlap gives every replica time to switch before the old one is distrusted.
	overlap = 10 * time.Minute
)

const (
	previousCertKey = "previous.crt"
	previousKeyKey  = "previous.key"
)

// keyring is the content of the Secret. Either pair may be nil.
type keyring struct{ newest, previous *pair }

// decode takes what is corrupt, expired or for another host as absent.
func decode(data map[string][]byte, host string, now time.Time) keyring {
	newest, _ := parse(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	previous, _ := parse(data[previousCertKey], data[previousKeyKey])
	return keyring{newest: newest.ifValid(host, now), previous: previous.ifValid(host, now)}
}

func (r keyring) encode() map[string][]byte {
	data := map[string][]byte{corev1.TLSCertKey: r.newest.certPEM, corev1.TLSPrivateKeyKey: r.newest.keyPEM}
	if r.previous != nil {
		data[previousCertKey], data[previousKeyKey] = r.previous.certPEM, r.previous.keyPEM
	}
	return data
}

func (r keyring) bundle() []byte {
	var bundle []byte
	for _, p := range []*pair{r.newest, r.previous} {
		if p != nil {
			bundle = append(bundle, p.certPEM...)
		}
	}
	return bundle
}

// next returns what the Secret should hold. The pair in service, if any, becomes
// the previous one of a Secret that was wiped, so that the repair fails no call.
func (r keyring) next(host string, inService *pair, trusted trust, now time.Time) (keyring, error) {
	switch {
	case r.newest == nil || !now.Before(r.newest.renewal()):
		fresh, err := issue(host, now)
		return keyring{newest: fresh, previous: cmp.Or(r.newest, inService.ifValid(host, now), r.previous)}, err
	case trusted.covers(r.newest) && !now.Before(r.newest.issued().Add(overlap)):
		return keyring{newest: r.newest}, nil
	}
	return r, nil
}

// toServe prefers the previous pair while API servers are surer to accept it.
func (r keyring) toServe(trusted trust, now time.Time) *pair {
	settled := trusted.covers(r.newest) && !now.Before(r.newest.issued().Add(settle))
	if !settled && trusted.covers(r.previous) {
		return r.previous
	}
	return r.newest
}

// untilNextStep is at most an hour, because a timer does not follow a clock that jumps.
func (r keyring) untilNextStep(now time.Time) time.Duration {
	wait := time.Hour
	for _, step := range []time.Time{r.newest.issued().Add(settle), r.newest.issued().Add(overlap), r.newest.renewal()} {
		if step.After(now) {
			wait = min(wait, step.Sub(now))
		}
	}
	return wait
}
