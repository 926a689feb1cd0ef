package clients

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/test/faults/history"
)

// ReadEverything adds the final logs, and a look at each object that was changed. It is for when the clients have
// stopped and all nodes have this image. It fails while a transaction is open, and may then be called again.
func (c *Crowd) ReadEverything(ctx context.Context, img *image.MetadataImage) error {
	logs, err := c.readLogs(ctx, img)
	if err != nil {
		return err
	}
	objects := map[string]bool{}
	c.Recorder.With(func(h *history.History) {
		for _, change := range h.Changes {
			objects[change.Object] = true
		}
	})
	var looks []history.Change
	for object := range objects {
		look := history.Change{Span: history.Span{Began: c.Recorder.Now()}, Object: object, Verb: history.Look, Outcome: history.Done}
		if look.State, err = c.look(ctx, img, object); err != nil {
			return fmt.Errorf("looking at %s: %w", object, err)
		}
		look.Ended = c.Recorder.Now()
		looks = append(looks, look)
	}
	c.Recorder.With(func(h *history.History) { h.Logs, h.Changes = logs, append(h.Changes, looks...) })
	return nil
}

func (c *Crowd) look(ctx context.Context, img *image.MetadataImage, object string) (state history.State, err error) {
	read := func(resource image.ConfigResource, key string) {
		if value, set := img.Configs().Get(resource, key); set {
			state.Value, err = strconv.ParseInt(value.Value, 10, 64)
		}
	}
	switch topic := img.Topics().ByName(object); {
	case strings.HasPrefix(object, groupPrefix):
		state.Value, err = c.committed(ctx, object, history.Partition{Topic: plain})
	case strings.HasPrefix(object, notePrefix):
		read(image.ConfigResource{Type: image.ResourceGroup, Name: object}, noteSetting)
	case topic != nil:
		state.Partitions = int64(topic.PartitionCount())
		read(image.TopicResource(object), setting)
	}
	return state, err
}

// committed returns 0 if the group has no offset there.
func (c *Crowd) committed(ctx context.Context, group string, p history.Partition) (int64, error) {
	offsets, err := kadm.NewClient(c.admin).FetchOffsets(ctx, group)
	return offsets[p.Topic][p.Index].At, errors.Join(err, offsets.Error())
}

func (c *Crowd) readLogs(ctx context.Context, img *image.MetadataImage) (logs []history.Log, err error) {
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		topic := img.Topics().ByName(name)
		if topic == nil {
			return nil, fmt.Errorf("topic %s is gone", name)
		}
		for index, state := range topic.Partitions() {
			held, err := c.readReplica(ctx, topic, index, state.Leader)
			if err != nil {
				return nil, err
			}
			log := history.Log{
				Partition: history.Partition{Topic: name, Index: index}, Compacted: name == keyed, Start: held.start,
				All: convert(held.all, decode), Committed: convert(held.committed, decode), Groups: map[string]int64{},
			}
			for _, group := range []string{classicGroup, consumerGroup} {
				if log.Groups[group], err = c.committed(ctx, group, log.Partition); err != nil {
					return nil, err
				}
			}
			logs = append(logs, log)
		}
	}
	return logs, nil
}
