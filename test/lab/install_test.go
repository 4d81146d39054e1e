package lab

import (
	"strings"
	"testing"
)

func TestReinstall(t *testing.T) {
	l, err := Start(t.Context(), Options{Dir: t.TempDir(), Targets: 1, SkipJoin: true, Logf: t.Logf})
	must(t, err)
	t.Cleanup(l.Stop)

	err = l.Source.Reinstall(t.Context(), Values{"source": Values{"extraArgs": []string{"--no-such-flag"}}})
	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Errorf("with a bad flag, got %v; want the proxy's complaint", err)
	}

	must(t, l.Source.Reinstall(t.Context(), Values{"source": Values{"replicas": 1}}))
	if replicas := l.Source.replicasOf(Proxy); len(replicas) != 1 {
		t.Errorf("the proxy has %d replicas; want 1", len(replicas))
	}

	must(t, l.Targets[0].MakeSource(t.Context()))
	must(t, l.Targets[0].Join(t.Context(), l.Source))
}
