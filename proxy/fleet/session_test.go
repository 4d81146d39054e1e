package fleet

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

func TestWhatA404Means(t *testing.T) {
	for served, want := range map[string]string{"/version": ReasonAgentMissing, "/nothing": ReasonUnreachable} {
		mux := http.NewServeMux()
		mux.HandleFunc(served, func(http.ResponseWriter, *http.Request) {})
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		clients, err := newClients(&rest.Config{Host: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		session := &Session{clients: clients}
		if got := problemOf(session.greet(t.Context(), &pulse{})); got.Reason != want {
			t.Errorf("a server with only %s: got %+v, want %s", served, got, want)
		}
	}
}
