package loader_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/raftlog"
)

// newTopics is a publisher that announces each topic once.
type newTopics chan string

func (newTopics) Name() string { return "new topics" }

func (n newTopics) OnMetadataUpdate(d *delta.MetadataDelta, _ *image.MetadataImage, _ loader.Manifest) error {
	for _, topic := range d.Topics().Changed {
		if topic.Old == nil {
			n <- fmt.Sprintf("%s has %d partitions", topic.New.Name(), topic.New.PartitionCount())
		}
	}
	return nil
}

// A program follows a cluster as a broker does: the log feeds a loader, which calls its publishers.
func Example() {
	cluster, err := balsatest.Start(balsatest.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Close()

	l, news := loader.New(loader.Config{}), make(newTopics, 2)
	if err := l.Install(news); err != nil {
		log.Panic(err)
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	running.Go(func() { l.Run(ctx) })
	running.Go(func() {
		err := raftlog.Observe(ctx, raftlog.ObserverConfig{Bootstrap: cluster.Bootstrap()}, l)
		if !errors.Is(err, context.Canceled) {
			log.Panic(err)
		}
	})

	for _, topic := range []balsatest.Topic{{Name: "orders", Partitions: 3}, {Name: "payments", Partitions: 6}} {
		if err := cluster.CreateTopic(topic); err != nil {
			log.Panic(err)
		}
		fmt.Println(<-news)
	}
	// Output:
	// orders has 3 partitions
	// payments has 6 partitions
}
