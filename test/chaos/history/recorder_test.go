package history

import (
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestRecorderStopsAtAnyDoubt(t *testing.T) {
	put := func(key string, created, revision int64) clientv3.WatchResponse {
		return clientv3.WatchResponse{Events: []*clientv3.Event{{
			Kv: &mvccpb.KeyValue{Key: []byte(key), CreateRevision: created, ModRevision: revision, Value: []byte("{")},
		}}}
	}
	for want, response := range map[string]clientv3.WatchResponse{
		"the watch was closed":         put("/east/leases/test/a", 11, 11),
		"revision 12 came next":        put("/east/leases/test/a", 12, 12),
		"older than the recording":     put("/east/pods/test/a", 5, 11),
		"unexpected end of JSON input": put("/east/outrigger.dev/podchaperons/test/a", 11, 11),
		"compacted":                    {CompactRevision: 20},
	} {
		changes := make(chan clientv3.WatchResponse, 1)
		changes <- response
		close(changes)
		r := &Recorder{namespace: "test", revision: 10}
		if err := r.follow(changes); !strings.Contains(err.Error(), want) {
			t.Errorf("the recording ended with %q, want %q", err, want)
		}
	}
}
