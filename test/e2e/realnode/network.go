package realnode

import (
	"io"
	"net"
	"strings"

	"outrigger.dev/outrigger/test/lab"
)

// connect gives the node its address, and stands in for kube-proxy for the one Service that
// in-cluster configuration needs.
func (n *Node) connect() error {
	for _, address := range []string{Address, lab.APIServiceIP} {
		if err := run("ip", "address", "add", address+"/32", "dev", "lo"); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(lab.APIServiceIP, "443"))
	if err != nil {
		return err
	}
	go func() {
		defer listener.Close()
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, strings.TrimPrefix(n.Cluster.Config.Host, "https://"))
		}
	}()
	return nil
}

// relay joins a client to a server until either is done. TLS has no use for half a connection.
func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
