package handler

import (
	"net"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/quota"
)

// GroupClient spells the host as Java does, which is what tools expect.
func GroupClient(caller protocol.Caller) coordination.Client {
	host, _, _ := net.SplitHostPort(caller.Address)
	return coordination.Client{ID: caller.ClientID, Host: "/" + host, Principal: caller.Principal}
}

// FetchLimit keeps one response from using up more than a window of its client's quota.
func FetchLimit(service Service, node *config.Node, caller protocol.Caller) int32 {
	if account := service.Quota(caller, quota.FetchedBytes); account.Limited() {
		return int32(min(float64(node.MaxFetchBytes), account.Rate*node.Security.QuotaWindow.Seconds()))
	}
	return node.MaxFetchBytes
}
