package console

import (
	"context"
	"net/http"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

type topicRow struct {
	Name       string `json:"name"`
	Partitions int32  `json:"partitions"`
	// Replicas is how many the first partition has.
	Replicas int                       `json:"replicas"`
	Health   [inspect.HealthLevels]int `json:"health"`
}

func summarize(img *image.MetadataImage, topic *image.TopicImage) topicRow {
	first, _ := topic.Partition(0)
	row := topicRow{Name: topic.Name(), Partitions: topic.PartitionCount(), Replicas: first.Replicas.Len() - first.Adding.Len()}
	for _, p := range topic.Partitions() {
		row.Health[inspect.HealthOf(img, topic.Name(), p)]++
	}
	return row
}

func (c *Console) topics(ctx context.Context, r *request) (any, error) {
	skip, err := r.number("skip")
	if err != nil {
		return nil, err
	}
	return c.walks.spend(ctx, func(context.Context) (any, error) {
		page := list[topicRow]{Rows: []topicRow{}}
		for topic := range r.image.Topics().All() {
			if r.matches(topic.Name()) && r.access.May(acl.Describe, acl.Topic(topic.Name())) {
				if page.Total++; page.Total > skip && len(page.Rows) < pageSize {
					page.Rows = append(page.Rows, summarize(r.image, topic))
				}
			}
		}
		return page, nil
	})
}

// namedTopic tells whether a topic exists only to a caller who has a right to it.
func (r *request) namedTopic(op acl.Operation) (*image.TopicImage, error) {
	name := r.Get("name")
	if err := r.need(op, acl.Topic(name)); err != nil {
		return nil, err
	}
	if topic := r.image.Topics().ByName(name); topic != nil {
		return topic, nil
	}
	return nil, failf(http.StatusNotFound, "there is no topic %.300q", name)
}

type topicPage struct {
	topicRow
	ID       string `json:"id"`
	Readable bool   `json:"readable"`
	// Configs is nil for a caller who may not see them.
	Configs [][2]string    `json:"configs"`
	Rows    []partitionRow `json:"rows"`
}

type partitionRow struct {
	Partition int32          `json:"partition"`
	Health    inspect.Health `json:"health"`
	Leader    int32          `json:"leader"`
	Replicas  []int32        `json:"replicas"`
	ISR       []int32        `json:"isr"`
	// Start and End are nil unless the leader has told them.
	Start *int64 `json:"start"`
	End   *int64 `json:"end"`
}

func (c *Console) topic(ctx context.Context, r *request) (any, error) {
	skip, err := r.number("skip")
	if err != nil {
		return nil, err
	}
	topic, err := r.namedTopic(acl.Describe)
	if err != nil {
		return nil, err
	}
	resource := acl.Topic(topic.Name())
	page := &topicPage{ID: topic.ID().String(), Readable: r.access.May(acl.Read, resource), Rows: []partitionRow{}}
	if _, err := c.walks.spend(ctx, func(context.Context) (any, error) {
		page.topicRow = summarize(r.image, topic)
		return nil, nil
	}); err != nil {
		return nil, err
	}
	if r.access.May(acl.DescribeConfigs, resource) {
		page.Configs = inspect.SettingsOf(r.image, image.TopicResource(topic.Name())).Page(0, 0).Fields
	}
	var indexes []int32
	for index := int32(skip); index < topic.PartitionCount() && len(indexes) < pageSize; index++ {
		p, _ := topic.Partition(index)
		indexes = append(indexes, index)
		page.Rows = append(page.Rows, partitionRow{
			Partition: index, Health: inspect.HealthOf(r.image, topic.Name(), p), Leader: p.Leader, Replicas: p.Replicas.Slice(), ISR: p.ISR.Slice(),
		})
	}
	if c.needBrokers() == nil {
		_, err := c.asCaller(ctx, r, c.calls, func(ctx context.Context, client *kgo.Client) (any, error) {
			starts, err := listOffsets(ctx, client, topic, indexes, records.Earliest, readUncommitted)
			r.warn(err)
			ends, err := listOffsets(ctx, client, topic, indexes, records.Latest, readUncommitted)
			for i, index := range indexes {
				page.Rows[i].Start, page.Rows[i].End = known(starts, index), known(ends, index)
			}
			return nil, err
		})
		r.warn(err)
	}
	return page, nil
}

func known(offsets map[int32]int64, index int32) *int64 {
	if offset, found := offsets[index]; found {
		return &offset
	}
	return nil
}
