package lab

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// serve handles each connection in a goroutine of its own, until the context ends.
func serve(ctx context.Context, listener *net.TCPListener, handle func(context.Context, *net.TCPConn)) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case err == nil:
			go handle(ctx, conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of descriptors, most likely, which passes
			time.Sleep(pollInterval)
		}
	}
}

// splice connects client to the server at address, and runs pump for each direction. Both
// connections are reset if the context ends first.
func splice(ctx context.Context, client *net.TCPConn, address string, pump func(to, from *net.TCPConn)) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		abort(client)
		return
	}
	server := conn.(*net.TCPConn)
	stop := context.AfterFunc(ctx, func() {
		abort(client)
		abort(server)
	})
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(server, client) })
	pumps.Go(func() { pump(client, server) })
	pumps.Wait()
	if ctx.Err() == nil && stop() {
		client.Close()
		server.Close()
	}
}

// abort closes a connection with a reset, which the peer cannot take for the end of the data.
func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // fails only if it is closed already
	conn.Close()
}
