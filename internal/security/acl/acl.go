// Package acl decides what a principal may do, by Kafka's rules, from the access rules in an image.
//
// It keeps no state. The image holds the rules in order, so a check is a few searches in a B-tree, and a change counts
// from the moment that its image is published.
package acl

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Operation is what is done to a resource. The numbers in this file are Kafka's.
type Operation int32

// The operations. All stands in rules for every other.
const (
	All Operation = iota + 2
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
	CreateTokens
	DescribeTokens
	twoPhaseCommit
)

func (o Operation) String() string {
	if o == twoPhaseCommit {
		return "TWO_PHASE_COMMIT"
	}
	return kmsg.ACLOperation(o).String()
}

// Kind is the type of a resource.
type Kind int32

// The kinds of resource.
const (
	KindTopic Kind = iota + 2
	KindGroup
	KindCluster
	KindTransactionalID
	KindToken
	KindUser
)

func (k Kind) String() string { return kmsg.ACLResourceType(k).String() }

// The pattern types and the permissions. Any and Match are only for filters.
const (
	Any      = 1
	Match    = 2
	Literal  = 3
	Prefixed = 4

	Deny  = 2
	Allow = 3
)

const (
	// Wildcard is the literal name of every resource of a kind, and the host that is every host.
	Wildcard = "*"
	// Everyone is the principal that stands for all.
	Everyone = "User:*"
)

// Resource is what rules are about.
type Resource struct {
	Kind Kind
	Name string
}

// Cluster is the one resource of its kind.
var Cluster = Resource{KindCluster, "kafka-cluster"}

// Topic is the resource of a topic, which need not exist.
func Topic(name string) Resource { return Resource{KindTopic, name} }

// Group is the resource of a group.
func Group(id string) Resource { return Resource{KindGroup, id} }

// TransactionalID is the resource of a transactional producer.
func TransactionalID(id string) Resource { return Resource{KindTransactionalID, id} }

// Configured is the resource whose rights govern some settings.
func Configured(r image.ConfigResource) Resource {
	switch r.Type {
	case image.ResourceTopic:
		return Topic(r.Name)
	case image.ResourceGroup:
		return Group(r.Name)
	default:
		return Cluster
	}
}

func (r Resource) String() string {
	if r.Kind == KindCluster {
		return "the cluster"
	}
	return fmt.Sprintf("%s %.200q", r.Kind, r.Name)
}

// kinds has what can be done to each kind, and Kafka's code for a lack of the right.
var kinds = map[Kind]struct {
	operations []Operation
	refusal    *kerr.Error
}{
	KindTopic:           {[]Operation{Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs}, kerr.TopicAuthorizationFailed},
	KindGroup:           {[]Operation{Read, Delete, Describe, DescribeConfigs, AlterConfigs}, kerr.GroupAuthorizationFailed},
	KindCluster:         {[]Operation{Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite}, kerr.ClusterAuthorizationFailed},
	KindTransactionalID: {[]Operation{Write, Describe}, kerr.TransactionalIDAuthorizationFailed},
	KindToken:           {[]Operation{Describe}, kerr.DelegationTokenAuthorizationFailed},
	KindUser:            {[]Operation{CreateTokens, DescribeTokens}, kerr.DelegationTokenAuthorizationFailed},
}

// Operations returns what can be done to resources of this kind.
func (k Kind) Operations() []Operation { return kinds[k].operations }

// FromRecord converts a rule, without its id.
func FromRecord(r *metadatapb.Acl) image.ACL {
	return image.ACL{
		ResourceType: r.GetResourceType(), ResourceName: r.GetResourceName(), PatternType: r.GetPatternType(),
		Principal: r.GetPrincipal(), Host: r.GetHost(), Operation: r.GetOperation(), Permission: r.GetPermission(),
	}
}

// Text describes a rule in one line, as in `ALLOW User:alice READ on TOPIC "orders"`.
func Text(rule image.ACL) string {
	resource := Resource{Kind(rule.ResourceType), rule.ResourceName}.String()
	if rule.PatternType == Prefixed {
		resource += " as a prefix"
	}
	if rule.Host != Wildcard {
		resource += fmt.Sprintf(" from %.200s", rule.Host)
	}
	return fmt.Sprintf("%s %.200s %s on %s", kmsg.ACLPermissionType(rule.Permission), rule.Principal, Operation(rule.Operation), resource)
}
