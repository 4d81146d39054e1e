package lab

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// gatewayRig is a gateway to a server that notes writes, and streams events to a watch.
type gatewayRig struct {
	*Gateway
	client *http.Client
	// applied gets the token and body of each write.
	applied chan string
	events  chan string
	server  *httptest.Server
}

func newGatewayRig(t *testing.T) *gatewayRig {
	t.Helper()
	r := &gatewayRig{applied: make(chan string, 100), events: make(chan string, 100)}
	r.server = httptest.NewUnstartedServer(r)
	r.server.EnableHTTP2 = true
	r.server.StartTLS()
	t.Cleanup(r.server.Close)

	var err error
	certificate := r.server.TLS.Certificates[0]
	r.Gateway, err = newGateway(t.Context(), r.server.Listener.Addr().String(),
		tls.Certificate{Certificate: certificate.Certificate, PrivateKey: certificate.PrivateKey, Leaf: r.server.Certificate()})
	must(t, err)
	r.seed(1, 0)
	r.client = r.server.Client()
	return r
}

func (r *gatewayRig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodGet {
		body, _ := io.ReadAll(request.Body)
		r.applied <- request.Header.Get("Authorization") + " " + string(body)
		w.WriteHeader(http.StatusCreated)
		return
	}
	for {
		w.(http.Flusher).Flush()
		select {
		case event := <-r.events:
			fmt.Fprintln(w, event)
		case <-request.Context().Done():
			return
		}
	}
}

func (r *gatewayRig) post(ctx context.Context, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+r.address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "token")
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (r *gatewayRig) wantApplied(t *testing.T, body string) {
	t.Helper()
	select {
	case got := <-r.applied:
		if want := "token " + body; got != want {
			t.Fatalf("the server got %q, want %q", got, want)
		}
	case <-time.After(patience):
		t.Fatalf("the server never got %q", body)
	}
}

func (r *gatewayRig) awaitOutstanding(t *testing.T, want int) {
	t.Helper()
	must(t, waitFor(t.Context(), "late writes", func(context.Context) error {
		if got := r.Writes().Outstanding; got != want {
			return fmt.Errorf("%d are outstanding, want %d", got, want)
		}
		return nil
	}))
}

func TestGatewayLandsAHeldWriteAfterItsCallerHasGone(t *testing.T) {
	r := newGatewayRig(t)
	release := r.HoldWrites(func(request *http.Request) bool { return request.URL.Path == "/held" })
	caller, giveUp := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { failed <- r.post(caller, "/held", "first") }()
	r.awaitOutstanding(t, 1)
	giveUp()
	if <-failed == nil {
		t.Fatal("a held write was answered")
	}

	must(t, r.post(t.Context(), "/other", "second"))
	r.wantApplied(t, "second")
	release()
	r.wantApplied(t, "first")
	r.awaitOutstanding(t, 0)
}

func TestGatewayLandsEveryDelayedWrite(t *testing.T) {
	const writes = 20
	r := newGatewayRig(t)
	r.DelayWrites(1, 10*time.Millisecond)
	failed := 0
	for range writes {
		if r.post(t.Context(), "/", "late") != nil {
			failed++
		}
		r.wantApplied(t, "late")
	}
	if failed == 0 || failed == writes {
		t.Errorf("%d of %d callers got an error, want some", failed, writes)
	}
	r.awaitOutstanding(t, 0)
	if got, want := r.Writes(), (WriteCounts{Total: writes, Late: writes}); got != want {
		t.Errorf("counted %+v, want %+v", got, want)
	}
}

func TestGatewayAppliesAWriteWhoseReplyItLoses(t *testing.T) {
	r := newGatewayRig(t)
	r.LoseReplies(1)
	if r.post(t.Context(), "/", "lost") == nil {
		t.Error("the caller got a reply")
	}
	r.wantApplied(t, "lost")
	r.LoseReplies(0)
	must(t, r.post(t.Context(), "/", "answered"))
	r.wantApplied(t, "answered")
}

func TestGatewayGivesNoAnswerOfItsOwn(t *testing.T) {
	r := newGatewayRig(t)
	r.server.Close()
	if r.post(t.Context(), "/", "nowhere") == nil {
		t.Error("a write was answered while the server was down")
	}
}

func TestGatewayLagsAWatchInOrder(t *testing.T) {
	r := newGatewayRig(t)
	response, err := r.client.Get("https://" + r.address + "/pods?watch=true")
	must(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)

	r.LagWatches(silence)
	sent := time.Now()
	r.events <- "first"
	r.events <- "second"
	for _, want := range []string{"first", "second"} {
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("read %q (%v), want %q", lines.Text(), lines.Err(), want)
		}
		if took := time.Since(sent); took < silence {
			t.Errorf("%q came after %v, want at least %v", want, took, silence)
		}
	}

	r.server.CloseClientConnections()
	if lines.Scan() || lines.Err() == nil {
		t.Error("a watch that broke seems to have ended well")
	}
}
