package protocol

import (
	"testing"
	"time"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/proxy/placement"
)

func TestStoredGangRecordsStillOpen(t *testing.T) {
	group := podgroup.Ref{API: podgroup.Plugins}.New()
	group.SetAnnotations(map[string]string{gangAnnotation: `{"node":"outrigger-a","tier":"spot","nodeSelector":"k=v","since":"2026-01-01T12:00:00.000000Z","deadline":"2026-01-01T12:15:00Z"}`})
	got := GangRecordOf(group)
	if got == nil || got.Place != (placement.Place{Node: "outrigger-a", Tier: "spot", NodeSelector: "k=v"}) || got.Deadline.Sub(got.Since.Time) != 15*time.Minute {
		t.Errorf("got %+v", got)
	}
}
