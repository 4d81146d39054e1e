package lab

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

const (
	// silence is how long a connection must say nothing to count as hanging.
	silence = 200 * time.Millisecond
	// patience bounds what should happen at once.
	patience = 30 * time.Second
)

// echoLink returns a link to a server that sends back what it gets.
func echoLink(t *testing.T) *Link {
	t.Helper()
	listener, err := listen()
	must(t, err)
	go serve(t.Context(), listener, func(_ context.Context, conn *net.TCPConn) {
		defer conn.Close()
		_, _ = io.Copy(conn, conn)
	})
	link, err := newLink(t.Context(), listener.Addr().String())
	must(t, err)
	return link
}

func dial(t *testing.T, link *Link) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, link.listener.Addr().(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func receive(conn net.Conn, timeout time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func ping(conn net.Conn, timeout time.Duration) error {
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	return receive(conn, timeout)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLinkCutAndHeal(t *testing.T) {
	link := echoLink(t)
	busy, closing, idle := dial(t, link), dial(t, link), dial(t, link)
	for _, conn := range []net.Conn{busy, closing, idle} {
		must(t, ping(conn, patience))
	}

	link.Cut()
	fresh := dial(t, link)
	must(t, closing.CloseWrite())
	for name, err := range map[string]error{"busy": ping(busy, silence), "fresh": ping(fresh, silence), "closing": receive(closing, silence)} {
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("during the cut, the %s connection got %v; want it to hang", name, err)
		}
	}

	link.Heal()
	for name, conn := range map[string]net.Conn{"busy": busy, "fresh": fresh, "closing": closing} {
		if err := receive(conn, patience); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("after the cut, the %s connection got %v; want a reset", name, err)
		}
	}
	must(t, ping(idle, patience))
	must(t, ping(dial(t, link), patience))
}

func TestLinkDelaysRoundTripsButNotThroughput(t *testing.T) {
	const delay = 200 * time.Millisecond
	link := echoLink(t)
	link.Delay(delay)
	conn := dial(t, link)

	began := time.Now()
	must(t, ping(conn, patience))
	if took := time.Since(began); took < delay {
		t.Errorf("a round trip took %v; want at least %v", took, delay)
	}

	// If the chunks' delays added up, this would take over 50 s.
	sent := make([]byte, 512*chunkSize)
	_, err := rand.Read(sent)
	must(t, err)
	go func() {
		_, _ = conn.Write(sent) // a failure shows as missing data
		_ = conn.CloseWrite()
	}()
	must(t, conn.SetReadDeadline(time.Now().Add(10*time.Second)))
	received, err := io.ReadAll(conn)
	must(t, err)
	if !bytes.Equal(sent, received) {
		t.Errorf("the %d bytes received differ from the %d sent", len(received), len(sent))
	}
}
