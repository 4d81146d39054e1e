package kubeletapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/proxy/fleet"
)

// maxErrorBytes bounds what is read of a target's error.
const maxErrorBytes = 16 << 10

// parameters gives the API server's name for each of a kubelet's. No other is passed on.
var parameters = map[string]string{
	"follow": "follow", "previous": "previous", "timestamps": "timestamps", "sinceSeconds": "sinceSeconds",
	"sinceTime": "sinceTime", "tailLines": "tailLines", "limitBytes": "limitBytes", "stream": "stream",
	"command": "command", "input": "stdin", "output": "stdout", "error": "stderr", "tty": "tty", "port": "ports",
}

// headers negotiate a stream. No other is passed on: the caller's credentials are for
// the source, and its wish to impersonate must not be added to ours.
var headers = []string{
	"Connection", "Upgrade", "X-Stream-Protocol-Version",
	"Sec-Websocket-Key", "Sec-Websocket-Version", "Sec-Websocket-Protocol", "Sec-Websocket-Extensions",
}

// relay sends a request to a path of a target's core API. After an upgrade it copies
// bytes, so each protocol that both ends speak works, with its terminal sizes and exit codes.
func relay(w http.ResponseWriter, r *http.Request, session *fleet.Session, path []string) {
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, fmt.Sprintf("%s: %v", session.Member().Name, err), http.StatusInternalServerError)
	}
	config := session.StreamConfig()
	// HTTP/2 cannot be upgraded, and a long stream must not hold up the session's own requests.
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	if err != nil {
		fail(w, r, err)
		return
	}
	defer utilnet.CloseIdleConnectionsFor(transport)
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		fail(w, r, err)
		return
	}
	(&httputil.ReverseProxy{
		Transport:      transport,
		FlushInterval:  -1,
		Rewrite:        func(request *httputil.ProxyRequest) { redirect(request, server.JoinPath("/api/v1").JoinPath(path...)) },
		ModifyResponse: func(response *http.Response) error { return inPlainText(response, session.Member().Name) },
		ErrorHandler:   fail,
		ErrorLog:       log.New(io.Discard, "", 0), // It would log each caller that hangs up.
	}).ServeHTTP(w, r)
}

func redirect(request *httputil.ProxyRequest, to *url.URL) {
	query := url.Values{}
	for name, values := range request.In.URL.Query() {
		if theirs, known := parameters[name]; known {
			query[theirs] = values
		}
	}
	if container := request.In.PathValue("container"); container != "" {
		query.Set("container", container)
	}
	to.RawQuery = query.Encode()
	if !strings.HasPrefix(to.Path, "/") {
		to.Path = "/" + to.Path
	}

	kept := http.Header{}
	for _, name := range headers {
		if values := request.Out.Header.Values(name); values != nil {
			kept[name] = values
		}
	}
	request.Out.URL, request.Out.Host, request.Out.Header = to, "", kept
}

// inPlainText words a target's refusal as a kubelet would. The source's API server shows
// the text only for some codes, and would take a 401 or a 403 for its own.
func inPlainText(response *http.Response, target string) error {
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	status := metav1.Status{Message: string(body)}
	_ = json.Unmarshal(body, &status) // If it is no Status, it is text already.
	message := target + ": " + status.Message
	if response.StatusCode == http.StatusForbidden {
		message += " (" + opening.MayBeClosed + ")"
	}
	response.StatusCode, response.Header = http.StatusBadRequest, http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
	response.Body, response.ContentLength = io.NopCloser(strings.NewReader(message)), int64(len(message))
	return nil
}
