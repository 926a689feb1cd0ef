package compat_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// survey is what Kafka's clients see of a node, a fact on a line, and nothing that depends on the time or the ports.
// Fixtures have these lines in holds.txt, so the form of a line must stay as it is.
type survey struct {
	*node
	lines []string
}

func (n *node) survey() []string {
	s := &survey{node: n}
	s.topics()
	s.groups()
	s.security()
	slices.Sort(s.lines)
	return s.lines
}

func (s *survey) note(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

func (s *survey) topics() {
	metadata, err := s.admin.Metadata(s.context())
	require.NoError(s.t, err)
	s.note("cluster %s", metadata.Cluster)
	s.configs(kmsg.ConfigResourceTypeBroker, "", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	s.configs(kmsg.ConfigResourceTypeBroker, "1", kmsg.ConfigSourceDynamicBrokerConfig)
	for name, topic := range metadata.Topics {
		require.NoError(s.t, topic.Err, name)
		s.note("topic %s id=%s partitions=%d", name, topic.ID, len(topic.Partitions))
		s.configs(kmsg.ConfigResourceTypeTopic, name, kmsg.ConfigSourceDynamicTopicConfig)
		// What is in balsa's own topics shows in what it does with them.
		for partition := range topic.Partitions {
			if !strings.HasPrefix(name, "__") {
				s.records(name, partition)
			}
		}
	}
}

func (s *survey) records(topic string, partition int32) {
	records := s.read(topic, partition)
	if topic == "compacted" { // a later cleaner may drop more than this one has
		latest := map[string]*kgo.Record{}
		for _, r := range records {
			latest[string(r.Key)] = r
		}
		records = slices.DeleteFunc(slices.Collect(maps.Values(latest)), func(r *kgo.Record) bool { return r.Value == nil })
	}
	for _, r := range records {
		value := fmt.Sprintf("%q", r.Value)
		if len(r.Value) > 40 {
			value = fmt.Sprintf("%.8x", sha256.Sum256(r.Value))
		}
		s.note("record %s/%d@%02d time=%d codec=%d producer=%d key=%q value=%s headers=%q",
			topic, partition, r.Offset, r.Timestamp.UnixMilli(), r.Attrs.CompressionType(), r.ProducerID, r.Key, value, r.Headers)
	}
}

func (s *survey) configs(kind kmsg.ConfigResourceType, name string, source kmsg.ConfigSource) {
	request := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
	response, err := request.RequestWith(s.context(), s.kafka)
	require.NoError(s.t, err)
	require.Zero(s.t, response.Resources[0].ErrorCode, name)
	for _, config := range response.Resources[0].Configs {
		if config.Source == source {
			s.note("config %d %q %s=%s", kind, name, config.Name, *config.Value)
		}
	}
}

func (s *survey) groups() {
	var groups kadm.ListedGroups
	s.await("the groups are loaded", func() bool {
		var err error
		groups, err = s.admin.ListGroups(s.context())
		return err == nil
	})
	for name := range groups {
		offsets, err := s.admin.FetchOffsets(s.context(), name)
		require.NoError(s.t, err)
		require.NoError(s.t, offsets.Error())
		for _, o := range offsets.Sorted() {
			s.note("offset %s %s/%d at=%d epoch=%d metadata=%q", name, o.Topic, o.Partition, o.At, o.LeaderEpoch, o.Metadata)
		}
	}
	s.configs(kmsg.ConfigResourceTypeGroupConfig, "modern", kmsg.ConfigSourceGroupConfig)

	classic, err := s.admin.DescribeGroups(s.context(), "classic")
	require.NoError(s.t, err)
	require.NoError(s.t, classic.Error())
	for _, m := range classic["classic"].Members {
		assigned, _ := m.Assigned.AsConsumer()
		require.NotNil(s.t, assigned)
		for _, topic := range assigned.Topics {
			s.note("member classic %s instance=%s assignor=%s has=%s%v", m.MemberID, *m.InstanceID, classic["classic"].Protocol, topic.Topic, topic.Partitions)
		}
	}
	modern, err := s.admin.DescribeConsumerGroups(s.context(), "modern")
	require.NoError(s.t, err)
	require.NoError(s.t, modern.Error())
	for _, m := range modern["modern"].Members {
		for _, topic := range m.Assignment.Sorted() {
			s.note("member modern %s instance=%s epoch=%d has=%s%v", m.MemberID, *m.InstanceID, modern["modern"].Epoch, topic.Topic, topic.Partitions)
		}
	}
}

func (s *survey) security() {
	rules, err := s.admin.DescribeACLs(s.context(), kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).
		Operations(kadm.OpAny).Allow().AllowHosts().Deny().DenyHosts())
	require.NoError(s.t, err)
	for _, result := range rules {
		require.NoError(s.t, result.Err)
		for _, r := range result.Described {
			s.note("acl %s %s from=%s %s %s %s %s", r.Permission, r.Principal, r.Host, r.Operation, r.Type, r.Pattern, r.Name)
		}
	}
	users, err := s.admin.DescribeUserSCRAMs(s.context())
	require.NoError(s.t, err)
	for _, user := range users {
		for _, credential := range user.CredInfos {
			s.note("user %s %s iterations=%d", user.User, credential.Mechanism, credential.Iterations)
		}
	}
	quotas, err := s.admin.DescribeClientQuotas(s.context(), false, nil)
	require.NoError(s.t, err)
	for _, quota := range quotas {
		for _, value := range quota.Values {
			s.note("quota %s %s=%.0f", quota.Entity, value.Key, value.Value)
		}
	}
	tokens, err := kadm.NewClient(s.alice()).DescribeDelegationTokens(s.context())
	require.NoError(s.t, err)
	for _, token := range tokens {
		s.note("token %s %x owner=%s expires=%d", token.TokenID, token.HMAC, token.Owner.Name, token.ExpiryTimestamp.UnixMilli())
	}
}
