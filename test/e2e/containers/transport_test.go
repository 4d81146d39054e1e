package containers

import (
	"bytes"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"outrigger.dev/outrigger/test/fixture"
)

// transport is a way for kubectl to open a stream.
type transport struct {
	name string
	// method is that of the request to upgrade, which tells the two apart.
	method string
}

var webSocket, spdy = &transport{"WebSocket", http.MethodGet}, &transport{"SPDY", http.MethodPost}

// overEachTransport runs a subtest for each, which shares the fixture's pods.
func overEachTransport(t *testing.T, f *fixture.Fixture, verb string, test func(*fixture.Fixture, kubectl)) {
	for _, over := range []*transport{webSocket, spdy} {
		t.Run(verb+" over "+over.name, func(t *testing.T) {
			// Not f.For, which would delete the pods.
			sub := *f
			sub.TB = t
			test(&sub, kubectl{f: &sub, over: over})
		})
	}
}

var upgraded = regexp.MustCompile(`"Response" verb="(\w+)".* status="101 `)

// require has a command use the transport, and checks in its log that it did: kubectl falls
// back from WebSocket to SPDY without a word.
func (over *transport) require(f *fixture.Fixture, cmd *exec.Cmd) {
	for _, variable := range []string{"KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"} {
		cmd.Env = append(cmd.Env, fmt.Sprint(variable, "=", over == webSocket))
	}
	var log bytes.Buffer
	cmd.Args, cmd.Stderr = slices.Insert(cmd.Args, 1, "--v=6"), &log
	f.Cleanup(func() {
		if match := upgraded.FindStringSubmatch(log.String()); match == nil || match[1] != over.method {
			f.Errorf("kubectl opened no stream over %s", over.name)
		}
		if f.Failed() {
			f.Logf("%s:\n%s", cmd, &log)
		}
	})
}
