package realnode

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	"outrigger.dev/outrigger/test/lab"
)

// connect gives the node its address, and stands in for kube-proxy for the one Service that
// in-cluster configuration needs.
func (n *Node) connect(context.Context) error {
	for _, address := range []string{Address, lab.APIServiceIP} {
		if err := runIP("address", "add", address+"/32", "dev", "lo"); err != nil {
			return err
		}
	}
	_, err := forward(net.JoinHostPort(lab.APIServiceIP, "443"), n.Cluster)
	return err
}

// Expose returns a URL at which the node's pods reach another cluster's API server.
func (*Node) Expose(cluster *lab.Cluster) (string, error) {
	address, err := forward(net.JoinHostPort(Address, "0"), cluster)
	return "https://" + address, err
}

// Route stands in for kube-proxy for one TCP port of a Service, until the listener is closed.
// Each connection goes to the address that endpoint then returns.
func (*Node) Route(ip string, port int32, endpoint func() (string, error)) (net.Listener, error) {
	if err := runIP("address", "replace", ip+"/32", "dev", "lo"); err != nil {
		return nil, err
	}
	return listen(net.JoinHostPort(ip, fmt.Sprint(port)), endpoint)
}

// forward leads an address to a cluster's API server, for as long as the process lives.
func forward(address string, cluster *lab.Cluster) (string, error) {
	listener, err := listen(address, func() (string, error) { return strings.TrimPrefix(cluster.Config.Host, "https://"), nil })
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), nil
}

func listen(address string, endpoint func() (string, error)) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	go func() {
		defer listener.Close()
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, endpoint)
		}
	}()
	return listener, nil
}

// relay joins a client to a server until either is done. TLS has no use for half a connection.
func relay(client net.Conn, endpoint func() (string, error)) {
	defer client.Close()
	address, err := endpoint()
	if err != nil {
		return
	}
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
