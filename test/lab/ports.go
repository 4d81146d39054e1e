package lab

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	loopback = "127.0.0.1"

	// Ports come from below the range that kernels use for outgoing connections, so that none is
	// taken by chance before its server has started, or while it is killed.
	firstPort, lastPort = 20000, 29999
)

// port is a TCP port on loopback.
type port int

func (p port) String() string  { return strconv.Itoa(int(p)) }
func (p port) address() string { return net.JoinHostPort(loopback, p.String()) }

// portPool reserves ports against other labs by holding the UDP port of the same number: a lock
// that needs no file, and that the kernel releases when its holder dies.
type portPool struct {
	mu    sync.Mutex
	locks []io.Closer
}

// reserve sets each of its arguments to a free port.
func (pool *portPool) reserve(ports ...*port) error {
	const attempts = 1000
	for _, p := range ports {
		var err error
		for range attempts {
			*p = port(firstPort + rand.IntN(lastPort-firstPort+1))
			if err = pool.tryReserve(*p); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("no free port from %d to %d: %w", firstPort, lastPort, err)
		}
	}
	return nil
}

func (pool *portPool) tryReserve(p port) error {
	lock, err := net.ListenPacket("udp", p.address())
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", p.address())
	if err != nil {
		lock.Close()
		return err
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.locks = append(pool.locks, lock)
	return listener.Close()
}

func (pool *portPool) release() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for _, lock := range pool.locks {
		lock.Close()
	}
	pool.locks = nil
}

// listen opens a port for a server that runs in this process.
func listen() (*net.TCPListener, error) {
	return net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
}
