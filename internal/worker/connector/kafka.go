package connector

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
)

const (
	// surveyInterval is how often the other cluster is asked for new partitions, which also shows that it is still there.
	surveyInterval = 10 * time.Second
	// A position is its version, the topic's id, and the next offset.
	kafkaPositionVersion = 1
	kafkaPositionBytes   = 25
)

// kafkaSource mirrors the committed records of some topics. An instance has the partitions whose number leaves its own as the remainder.
type kafkaSource struct {
	builtIn
	setup   function.Setup
	cluster store.Cluster
	topics  []string
	prefix  string

	client    *kgo.Client
	positions map[string][]byte
	surveyed  map[string]kadm.TopicDetail
	surveyDue time.Time
	gaps      store.Gaps
}

func (s *kafkaSource) Configure(setup function.Setup) error {
	o := s.options(setup)
	brokers := o.list("brokers")
	for _, broker := range brokers {
		o.note(s.policy.checkHost(broker))
	}
	s.setup, s.topics, s.prefix = setup, o.list("topics"), o.text("prefix", "")
	for _, topic := range s.topics {
		if err := spec.CheckDestination(s.prefix + topic); err != nil || topic == "" {
			o.note(fmt.Errorf("the option topics cannot lead to %.300q: %w", s.prefix+topic, cmp.Or(err, errors.New("a name is empty"))))
		}
	}
	s.cluster = store.Cluster{kgo.SeedBrokers(brokers...), kgo.ClientID("balsa-" + setup.Name), kgo.Dialer(s.dialer(o.tls(o.choice("tls", "off", "on") == "on")))}
	mechanism, user, password := o.choice("mechanism", "SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"), o.text("user", ""), o.secret("password")
	if (user == "") != (password == "") || user == "" && setup.Options["mechanism"] != "" {
		o.note(errors.New("a login needs both the option user and the secret password"))
	} else if login := (scram.Auth{User: user, Pass: password}); user != "" {
		s.cluster = append(s.cluster, kgo.SASL(map[string]sasl.Mechanism{
			"SCRAM-SHA-256": login.AsSha256Mechanism(), "SCRAM-SHA-512": login.AsSha512Mechanism(), "PLAIN": plain.Auth{User: user, Pass: password}.AsMechanism(),
		}[mechanism]))
	}
	return o.done()
}

func (s *kafkaSource) dialer(config *tls.Config) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.policy.dial(ctx, network, address)
		if err != nil || config == nil {
			return conn, err
		}
		own := config.Clone()
		own.ServerName, _, _ = net.SplitHostPort(address)
		return tls.Client(conn, own), nil
	}
}

func (s *kafkaSource) Open(ctx context.Context, positions map[string][]byte) (err error) {
	s.positions, s.surveyed, s.gaps = positions, map[string]kadm.TopicDetail{}, store.Gaps{}
	if s.client, err = s.cluster.Dial(); err != nil {
		return err
	}
	return s.survey(ctx)
}

func (s *kafkaSource) Close() error {
	if s.client != nil {
		s.client.Close()
	}
	return nil
}

func cursorOf(topic string, partition int32) string { return fmt.Sprintf("%s/%d", topic, partition) }

// survey begins to read the partitions that are new.
func (s *kafkaSource) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
	defer cancel()
	metadata, err := kadm.NewClient(s.client).Metadata(ctx, s.topics...)
	for _, broker := range metadata.Brokers { // or the client would try them for ever, and say nothing
		err = cmp.Or(err, s.policy.checkHost(net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port))))
	}
	if err != nil {
		return fmt.Errorf("asking the other cluster for its topics: %w", err)
	}
	for _, name := range s.topics {
		topic, old := metadata.Topics[name], s.surveyed[name]
		if topic.Err != nil || old.Topic != "" && old.ID != topic.ID {
			return fmt.Errorf("the other cluster's topic %s: %w", name, cmp.Or(topic.Err, errors.New("it has been created anew")))
		}
		starts := map[int32]kgo.Offset{}
		for p := int32(len(old.Partitions)); p < int32(len(topic.Partitions)); p++ {
			if int(p)%s.setup.Instances == s.setup.Instance {
				if starts[p], err = s.startOf(topic, p); err != nil {
					return err
				}
			}
		}
		if len(starts) > 0 {
			s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{name: starts})
		}
		if len(topic.Partitions) > len(old.Partitions) {
			s.surveyed[name] = topic
		}
	}
	s.surveyDue = time.Now().Add(surveyInterval)
	return nil
}

// Mirror is a source that may turn out to read the cluster that it writes to.
type Mirror interface {
	// CheckLoop follows Open. It fails if the source would read its own records. The output may be "".
	CheckLoop(ctx context.Context, own *kgo.Client, output string) error
}

// CheckLoop goes by the topics' ids, since a cluster that takes another's place may have been given its id.
func (s *kafkaSource) CheckLoop(ctx context.Context, own *kgo.Client, output string) error {
	for _, name := range s.topics {
		name = cmp.Or(output, s.prefix+name)
		if read, isRead := s.surveyed[name]; isRead {
			if written, err := store.Describe(ctx, own, name); err == nil && written.ID == read.ID {
				return fmt.Errorf("it would write %s to itself, since brokers names this cluster; give it a prefix or another output", name)
			} else if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
		}
	}
	return nil
}

func (s *kafkaSource) startOf(topic kadm.TopicDetail, partition int32) (kgo.Offset, error) {
	switch stored := s.positions[cursorOf(topic.Topic, partition)]; {
	case stored == nil:
	case len(stored) != kafkaPositionBytes || stored[0] != kafkaPositionVersion:
		return kgo.Offset{}, errors.New("a stored position is in no format that this release knows")
	case kadm.TopicID(stored[1:17]) == topic.ID:
		next := int64(binary.BigEndian.Uint64(stored[17:]))
		s.gaps.Expect(topic.Topic, partition, next)
		return kgo.NewOffset().At(next), nil
	default:
		s.setup.Logger.Warn("the topic is not the one that was read before; beginning at its start", slog.String("topic", topic.Topic))
	}
	return kgo.NewOffset().AtStart(), nil
}

func (s *kafkaSource) Read(ctx context.Context) ([]function.Entry, error) {
	if time.Now().After(s.surveyDue) {
		if err := s.survey(ctx); err != nil {
			return nil, err
		}
	}
	polling, cancel := context.WithDeadline(ctx, s.surveyDue)
	defer cancel()
	fetches := s.client.PollRecords(polling, 1000)
	if err := store.FetchError(fetches); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](err); !lost {
			return nil, err
		}
		s.setup.Logger.Warn("the other cluster has lost records", "error", err)
	}
	s.gaps.Check(fetches, func(topic string, partition int32, from, until int64) {
		s.setup.Logger.Warn("the other cluster has deleted records before they were read", "topic", topic, "partition", partition, "from", from, "until", until)
	})
	entries := make([]function.Entry, 0, fetches.NumRecords())
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		topic, cursor, name := s.surveyed[p.Topic], cursorOf(p.Topic, p.Partition), s.prefix+p.Topic
		for _, r := range p.Records {
			entry := function.Entry{Record: store.RecordOf(r), Cursor: cursor, TopicPartitions: int32(len(topic.Partitions))}
			entry.Topic, entry.Position = name, append(append(make([]byte, 0, kafkaPositionBytes), kafkaPositionVersion), topic.ID[:]...)
			entry.Position = binary.BigEndian.AppendUint64(entry.Position, uint64(r.Offset+1))
			entries = append(entries, entry)
		}
	})
	return entries, nil
}
