package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// AddServer adds a webhook server and its Keeper to mgr. A replica is not ready until the API server would trust it.
func AddServer(mgr ctrl.Manager, address string, opts Options) (webhook.Server, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || port <= 0 {
		return nil, fmt.Errorf("--webhook-addr %q must have the form [HOST]:PORT", address)
	}
	keeper, err := Setup(mgr, opts)
	if err != nil {
		return nil, err
	}
	server := webhook.NewServer(webhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){
		func(config *tls.Config) { config.GetCertificate = keeper.GetCertificate },
	}})
	return server, errors.Join(mgr.Add(server), mgr.AddReadyzCheck("certificate", keeper.Ready))
}
