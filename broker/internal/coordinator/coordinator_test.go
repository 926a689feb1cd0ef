package coordinator_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/broker/internal/coordinator"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

const gauge = "balsa_coordinator_partitions"

func TestKAFKA10614TheNewestEpochDecides(t *testing.T) {
	registry := prometheus.NewRegistry()
	groups := coordinator.NewGroupCoordinator(nil, registry)
	for i, step := range []struct {
		call  func(partition, epoch int32)
		epoch int32
		owned int
	}{
		{groups.Elect, 3, 1},
		{groups.Elect, 4, 1},
		{groups.Resign, 2, 1},
		{groups.Resign, 6, 0},
		{groups.Resign, 6, 0},
		{groups.Elect, 5, 0},
		{groups.Elect, 6, 0},
		{groups.Elect, 7, 1},
		{groups.Resign, publisher.TopicDeleted, 0},
		{groups.Elect, 0, 1},
	} {
		step.call(0, step.epoch)
		require.Equal(t, step.owned, metatest.Metric(t, registry, gauge, "group"), "step %d", i)
	}
}

func TestCoordinatorsFollowTheirOwnTopics(t *testing.T) {
	var logged strings.Builder
	logger := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	registry := prometheus.NewRegistry()
	publishers := []loader.MetadataPublisher{
		publisher.NewCoordinator("g", 1, coordinator.OffsetsTopic, coordinator.NewGroupCoordinator(logger, registry)),
		publisher.NewCoordinator("t", 1, coordinator.TransactionsTopic,
			coordinator.NewTransactionCoordinator(logger, registry)),
	}
	img := metatest.Image(t)
	owned := func(records ...*metadatapb.Record) []int {
		d, next := metatest.Replay(t, img, records...)
		img = next
		for _, p := range publishers {
			require.NoError(t, p.OnMetadataUpdate(d, img, loader.Manifest{}))
		}
		return []int{metatest.Metric(t, registry, gauge, "group"), metatest.Metric(t, registry, gauge, "transaction")}
	}
	led := metatest.Partition(1, 2)

	assert.Equal(t, []int{2, 0}, owned(metatest.CreateTopic(metatest.ID(1), "__consumer_offsets", led, led)...))
	assert.Equal(t, []int{2, 1}, owned(metatest.CreateTopic(metatest.ID(2), "__transaction_state", led)...))
	assert.Equal(t, []int{1, 1}, owned(metatest.SetLeader(metatest.ID(1), 2, 1)))
	assert.Equal(t, []int{0, 1}, owned(metatest.RemoveTopic(metatest.ID(1))))
	assert.Equal(t, []int{2, 1}, owned(metatest.CreateTopic(metatest.ID(3), "__consumer_offsets", led, led)...),
		"the epoch at which partition 1 of the old topic was given up does not count")
	assert.Contains(t, logged.String(), "msg=elected coordinator=transaction partition=0 epoch=0")
	assert.Contains(t, logged.String(), "msg=resigned coordinator=group partition=1 epoch=1")
}
