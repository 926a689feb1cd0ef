// Package handler defines what the built-in protocol handlers, in the folders below, may ask of a
// node beyond the exported service.
package handler

import (
	"context"
	"log/slog"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/nodepb"
)

// Service is the [protocol.BrokerService] that a handler in the node's own process is started with.
// Errors from its own methods are of type *[nodepb.Error], and so carry Kafka's code.
type Service interface {
	protocol.BrokerService

	// Image returns the node's published image.
	Image() *image.MetadataImage
	// LogLevel is the least that the node logs. Setting it lasts until the node stops.
	LogLevel() *slog.LevelVar
	// Submit gets a client's request to the active controller, for as long as ctx allows. Only the
	// request's Kind need be set. When it succeeds, Image shows the outcome.
	Submit(ctx context.Context, caller protocol.Caller, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error)
	// DescribeQuorum asks the active controller how far each node has got.
	DescribeQuorum(ctx context.Context, caller protocol.Caller) (*nodepb.DescribeQuorumResponse, error)
	// Replicas returns the broker's replicas, or false on a node that is only a controller.
	Replicas(caller protocol.Caller) (records.Replicas, bool)
	// Groups and Transactions return the broker's coordinators, or false on a node that is only a controller.
	Groups(caller protocol.Caller) (coordination.Groups, bool)
	Transactions(caller protocol.Caller) (coordination.Transactions, bool)
	// NewProducerID returns an id that no producer has had. It waits only if the broker has run out of them.
	NewProducerID(ctx context.Context, caller protocol.Caller) (int64, error)
}
