package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
)

// connect stands for client.New("balsa://localhost:9092", client.Options{}), with a cluster of its own.
func connect() (_ *client.Client, end func()) {
	cluster, err := balsatest.Start(balsatest.Config{Topics: []balsatest.Topic{{Name: "orders", Partitions: 3}}})
	check(err)
	c, err := client.New("balsa://"+cluster.Bootstrap()[0], client.Options{})
	check(err)
	return c, func() {
		c.Close()
		check(cluster.Close())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	c, end := connect()
	defer end()

	producer, err := c.NewProducer(ctx, "orders", client.ProducerOptions{})
	check(err)
	receipt, err := producer.Send(ctx, client.Record{Key: []byte("alice"), Value: []byte("two coffees")})
	check(err)
	fmt.Println("stored at offset", receipt.Offset)
	check(producer.Close(ctx))

	reader, err := c.NewReader(ctx, "orders", client.ReaderOptions{})
	check(err)
	defer reader.Close()
	message, err := reader.Next(ctx)
	check(err)
	fmt.Printf("%s wants %s\n", message.Key, message.Value)
	// Output:
	// stored at offset 0
	// alice wants two coffees
}

func ExampleConsumer() {
	ctx := context.Background()
	c, end := connect()
	defer end()

	producer, err := c.NewProducer(ctx, "orders", client.ProducerOptions{Compression: client.Zstd})
	check(err)
	for _, order := range []string{"tea", "cake", "the bill"} {
		check(producer.SendAsync(ctx, client.Record{Key: []byte("bob"), Value: []byte(order)}, func(_ client.Receipt, err error) { check(err) }))
	}
	check(producer.Close(ctx))

	consumer, err := c.NewConsumer(ctx, "kitchen", []string{"orders"}, client.ConsumerOptions{})
	check(err)
	for message, err := range consumer.Messages(ctx) {
		check(err)
		if fmt.Printf("%s\n", message.Value); string(message.Value) == "the bill" {
			break
		}
	}
	check(consumer.Commit(ctx)) // the last message is done too
	check(consumer.Close(ctx))
	// Output:
	// tea
	// cake
	// the bill
}
