package balsatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
)

// Topic is a topic to create.
type Topic struct {
	Name string
	// Partitions and ReplicationFactor take the cluster's defaults if they are zero.
	Partitions, ReplicationFactor int
	Configs                       map[string]string
}

// reachable returns the nodes that are running and not cut off.
func (c *Cluster) reachable() []*Node {
	cutOff := c.network.cutOff.Get()
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return !n.Running() || cutOff[n.id] })
}

// poll waits until check has nothing to complain of.
func poll(check func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pause := notify.Backoff{Min: time.Millisecond, Max: 20 * time.Millisecond}
	for {
		if err := check(); err == nil || pause.Sleep(ctx, nil) != nil {
			return err
		}
	}
}

var errNoNodes = errors.New("no node is running and connected")

// CreateTopic creates a topic, and waits until every node that is running and connected shows it.
func (c *Cluster) CreateTopic(topic Topic) error {
	nodes := c.reachable()
	if len(nodes) == 0 {
		return errNoNodes
	}
	if err := createTopic(nodes[len(nodes)-1].Address(), topic); err != nil {
		return fmt.Errorf("creating topic %q: %w", topic.Name, err)
	}
	return c.Await(func(img *image.MetadataImage) bool { return img.Topics().ByName(topic.Name) != nil })
}

func createTopic(address string, topic Topic) error {
	if topic.Partitions > math.MaxInt32 || topic.ReplicationFactor > math.MaxInt16 {
		return errors.New("it has more partitions or replicas than Kafka's protocol can state")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ClientID("balsatest"))
	if err != nil {
		return err
	}
	defer client.Close()
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: topic.Name, NumPartitions: int32(cmp.Or(topic.Partitions, -1)), ReplicationFactor: int16(cmp.Or(topic.ReplicationFactor, -1)),
	}
	for key, value := range topic.Configs {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}, TimeoutMillis: int32(patience.Milliseconds())}
	response, err := request.RequestWith(context.Background(), client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	result := response.Topics[0]
	if err = kerr.ErrorForCode(result.ErrorCode); err != nil && result.ErrorMessage != nil {
		return fmt.Errorf("%s: %w", *result.ErrorMessage, err)
	}
	return err
}

// Await waits until the image of every node that is running and connected satisfies holds.
func (c *Cluster) Await(holds func(*image.MetadataImage) bool) error {
	return c.awaitEach(func(img *image.MetadataImage) error {
		if !holds(img) {
			return errors.New("its image does not satisfy the condition")
		}
		return nil
	})
}

func (c *Cluster) awaitEach(check func(*image.MetadataImage) error) error {
	return poll(func() error {
		nodes := c.reachable()
		if len(nodes) == 0 {
			return errNoNodes
		}
		for _, n := range nodes {
			img := n.Image()
			if err := check(img); err != nil {
				return fmt.Errorf("node %d, at %s: %w", n.id, img.Provenance().Position, err)
			}
		}
		return nil
	})
}

// Settle waits until the cluster has dealt with all that was done to it: the nodes that are running
// and connected have acted on one image, from a controller among them; exactly the brokers among them are
// unfenced, and watched so that a crash is noticed at once; and each of those is in sync for every
// partition of its that has a leader.
func (c *Cluster) Settle() error {
	return c.awaitEach(func(img *image.MetadataImage) error {
		up := map[int32]bool{}
		for _, n := range c.reachable() {
			if other := n.Image(); other.Provenance() != img.Provenance() || other.Fingerprint() != img.Fingerprint() {
				return fmt.Errorf("node %d has another image, at %s", n.id, other.Provenance().Position)
			}
			if r := n.current(); r == nil || !r.HasPublished(img) {
				return fmt.Errorf("node %d has not acted on the image yet", n.id)
			}
			up[n.id] = true
		}
		if writer := img.Provenance().Controller.ID; !up[writer] {
			return fmt.Errorf("no controller has taken over from %d", writer)
		}
		for _, n := range c.Brokers() {
			b, registered := img.Cluster().Broker(n.id)
			if (registered && !b.Fenced) != up[n.id] {
				return fmt.Errorf("broker %d is up=%t and fenced=%t", n.id, up[n.id], b.Fenced)
			}
			for _, watcher := range c.Controllers() {
				if r := watcher.current(); up[n.id] && up[watcher.id] && (r == nil || !r.HasReached(b)) {
					return fmt.Errorf("controller %d has not reached broker %d", watcher.id, n.id)
				}
			}
		}
		return checkInSync(img, up)
	})
}

func checkInSync(img *image.MetadataImage, up map[int32]bool) error {
	isUp := func(id int32) bool { return up[id] }
	for topic := range img.Topics().All() {
		for index, p := range topic.Partitions() {
			led := p.Leader != image.NoLeader
			lagging := led && (p.Recovering || p.ISR.Filter(isUp) != p.ISR || p.ISR.Len() != p.Replicas.Filter(isUp).Len())
			if electable := p.AwaitsBestLog() && p.LastKnown.Filter(isUp) == p.LastKnown; lagging || electable {
				return fmt.Errorf("partition %d of %s is %+v", index, topic.Name(), p)
			}
		}
	}
	return nil
}

// ActiveController waits until the cluster has settled, and returns the controller that leads it.
func (c *Cluster) ActiveController() (*Node, error) {
	if err := c.Settle(); err != nil {
		return nil, err
	}
	for _, n := range c.reachable() {
		if active := c.Node(n.Image().Provenance().Controller.ID); active != nil {
			return active, nil
		}
	}
	return nil, errNoNodes
}
