package realnode

// connect gives the node its address.
func (n *Node) connect() error {
	return run("ip", "address", "add", Address+"/32", "dev", "lo")
}
