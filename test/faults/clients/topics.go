package clients

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// plain has no transactions, and ledger has only those.
	plain  = "plain"
	ledger = "ledger"
	// copies has each committed record of ledger once.
	copies = "copies"
	// keyed is compacted, and trimmed has its oldest records deleted again and again.
	keyed   = "keyed"
	trimmed = "trimmed"

	classicGroup  = "classic"
	consumerGroup = "members"
)

var partitions = map[string]int32{plain: 3, ledger: 3, copies: 1, keyed: 2, trimmed: 1}

// Prepare creates the topics with segments of a size, and gives that to the coordinators' topics too. It may be called
// again after a failure.
func (c *Crowd) Prepare(ctx context.Context, segmentBytes int) error {
	const sizeKey = "internal.segment.bytes"
	admin, size := kadm.NewClient(c.admin), new(fmt.Sprint(segmentBytes))
	for topic, count := range partitions {
		settings := map[string]*string{sizeKey: size}
		if topic == keyed {
			settings["cleanup.policy"] = new("compact")
		}
		if _, err := admin.CreateTopic(ctx, count, 3, settings, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating %s: %w", topic, err)
		}
	}
	for kind, topic := range []string{"__consumer_offsets", "__transaction_state"} {
		if _, err := (&kmsg.FindCoordinatorRequest{CoordinatorType: int8(kind), CoordinatorKeys: []string{"any"}}).RequestWith(ctx, c.admin); err != nil {
			return err
		}
		altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: sizeKey, Value: size}}, topic)
		if err == nil {
			err = altered[0].Err
		}
		if err != nil {
			return fmt.Errorf("configuring %s: %w", topic, err)
		}
	}
	return nil
}

// Writes reports whether a topic gets records, unlike those that are only created and deleted.
func Writes(topic string) bool { return !strings.HasPrefix(topic, topicPrefix) }
