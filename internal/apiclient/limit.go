package apiclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/flowcontrol"
)

// These bound an answer, an event of a watch, or an item of a list of chaperons. etcd stores 1.5 MiB
// of an object, which can take six times as much as JSON.
const (
	maxBytes = 16 << 20
	// maxSmallBytes is for what ExpectSmall marks. A summary is under 256 KB.
	maxSmallBytes = 2 << 20
	// maxOpaqueBytes is for what is not JSON, in which values cannot be counted.
	maxOpaqueBytes = 1 << 20
)

const (
	// TokenBytes is how much is read for one token of Limit.Rate.
	TokenBytes = 32 << 10
	// eventBytes is what an event counts as beyond its size.
	eventBytes = 1 << 10
)

// ErrTooLarge is wrapped by the error of reading an answer that is past a limit.
var ErrTooLarge = errors.New("the answer is too large")

type smallKey struct{}

// ExpectSmall lowers the limit for the requests of a context, so that asking again costs little.
func ExpectSmall(ctx context.Context) context.Context {
	return context.WithValue(ctx, smallKey{}, true)
}

// Limit is a transport for a server that is not trusted. It bounds what a client would hold in memory
// of each answer, after decompression.
type Limit struct {
	Next http.RoundTripper
	// MaxValues bounds the fields and items, because two bytes of JSON can decode to hundreds.
	MaxValues int
	// Rate paces the reading of all answers together. It may be nil.
	Rate flowcontrol.RateLimiter
	// WatchFailed is told of an event that is too large. An informer would only ask again.
	WatchFailed func(error)
}

// WrappedRoundTripper lets client-go find the connections.
func (l *Limit) WrappedRoundTripper() http.RoundTripper { return l.Next }

// RoundTrip implements http.RoundTripper.
func (l *Limit) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.Next.RoundTrip(preferJSON(request))
	if err != nil {
		return nil, err
	}
	body := &limitedBody{ReadCloser: response.Body, limit: l, ctx: request.Context(), tally: &tally{}, maxBytes: maxBytes}
	if body.ctx.Value(smallKey{}) != nil {
		body.maxBytes = maxSmallBytes
	}
	if shared, ok := body.ctx.Value(tallyKey{}).(*tally); ok {
		body.tally, *shared = shared, tally{}
	}
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	body.json = media == runtime.ContentTypeJSON
	// A client reads any other answer to a watch whole.
	body.watch = response.StatusCode == http.StatusOK && request.URL.Query().Get("watch") == "true"
	response.Body = body
	return response, nil
}

// preferJSON takes protobuf out of what a read accepts, if JSON will do.
func preferJSON(request *http.Request) *http.Request {
	accept := request.Header.Get("Accept")
	if request.Method != http.MethodGet || !strings.Contains(accept, runtime.ContentTypeProtobuf) || !strings.Contains(accept, runtime.ContentTypeJSON) {
		return request
	}
	request = request.Clone(request.Context())
	choices := slices.DeleteFunc(strings.Split(accept, ","), func(choice string) bool { return strings.Contains(choice, runtime.ContentTypeProtobuf) })
	request.Header.Set("Accept", strings.Join(choices, ","))
	return request
}

// tally is what a client may be holding of an answer. One that decodes an item at a time puts its own
// in the request's context, and clears it after each.
type tally struct {
	bytes, values int
}

type tallyKey struct{}

type limitedBody struct {
	io.ReadCloser
	limit       *Limit
	ctx         context.Context
	json, watch bool
	maxBytes    int
	tally       *tally
	err         error
	// owed is the bytes for which no token has been taken.
	owed int

	depth             int
	inString, escaped bool
}

func (b *limitedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	// A small step keeps the limits close.
	n, err := b.ReadCloser.Read(p[:min(len(p), TokenBytes)])
	events := b.count(p[:n])
	if b.err = b.excess(); b.err != nil {
		if b.watch {
			b.limit.WatchFailed(b.err)
		}
		return 0, b.err
	}
	for b.owed += n + events*eventBytes; b.limit.Rate != nil && b.owed >= TokenBytes; b.owed -= TokenBytes {
		if b.err = b.limit.Rate.Wait(b.ctx); b.err != nil {
			return 0, b.err
		}
	}
	return n, err
}

// count adds some bytes to the tally, and returns how many events end in them.
func (b *limitedBody) count(read []byte) (events int) {
	b.tally.bytes += len(read)
	if !b.json {
		return 0
	}
	for i, c := range read {
		switch {
		case b.escaped:
			b.escaped = false
		case b.inString:
			b.inString, b.escaped = c != '"', c == '\\'
		case c == '"':
			b.inString = true
		case c == '{', c == '[':
			b.depth++
		case c == '}', c == ']':
			if b.depth--; b.depth == 0 && b.watch {
				*b.tally = tally{bytes: len(read) - i - 1}
				events++
			}
		case c == ',':
			b.tally.values++
		}
	}
	return events
}

func (b *limitedBody) excess() error {
	switch {
	case !b.json && b.tally.bytes > maxOpaqueBytes:
		return fmt.Errorf("%w: it is not JSON, and has more than %d MiB", ErrTooLarge, maxOpaqueBytes>>20)
	case b.tally.bytes > b.maxBytes:
		return fmt.Errorf("%w: it has more than %d MiB", ErrTooLarge, b.maxBytes>>20)
	case b.tally.values > b.limit.MaxValues:
		return fmt.Errorf("%w: it has more than %d JSON values", ErrTooLarge, b.limit.MaxValues)
	default:
		return nil
	}
}
