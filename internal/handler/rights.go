package handler

import (
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
)

// These are the checks that either of two rights passes. The service makes them, and so may a handler beforehand.

// CreationRefusal is nil if the caller may create a topic.
func CreationRefusal(access acl.Access, topic string) *nodepb.Error {
	if access.May(acl.Create, acl.Cluster) {
		return nil
	}
	return access.Refusal(acl.Create, acl.Topic(topic))
}

// CheckMarkers is nil if the caller may end other producers' transactions.
func CheckMarkers(access acl.Access) error {
	if access.May(acl.ClusterAction, acl.Cluster) {
		return nil
	}
	return access.Check(acl.Alter, acl.Cluster)
}

// CheckIdempotence is nil if the caller may have a producer id.
func CheckIdempotence(access acl.Access) error {
	if err := access.Check(acl.IdempotentWrite, acl.Cluster); err != nil && !access.MayWriteSomeTopic() {
		return err
	}
	return nil
}
