package handlertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/notify"
)

// refusalWait is how long a client that is to be refused waits to hear so.
const refusalWait = 10 * time.Second

// checks share a cluster, and the last stops it.
var checks = []struct {
	name    string
	applies func(*rig) bool
	run     func(*rig, context.Context) error
}{
	{"each broker serves a partition, whoever leads it", nil, (*rig).checkTraffic},
	{"it serves many clients at once", func(r *rig) bool { return r.Produce != nil }, (*rig).checkCrowd},
	{"it refuses a topic that does not exist", nil, (*rig).checkUnknownTopic},
	{"it obeys the ACLs", nil, (*rig).checkRights},
	{"it tells users apart", func(r *rig) bool { return r.Logins }, (*rig).checkLogins},
	{"rubbish costs only its connection", nil, (*rig).checkRubbish},
	{"it serves again after being killed", func(r *rig) bool { return r.loaded }, (*rig).checkKill},
	{"an idle client does not hold up a stop", nil, (*rig).checkStop},
}

// serves checks that a client can read a topic's first value, which is "first", and can add to the topic.
func (r *rig) serves(ctx context.Context, c Client, topic, value string) error {
	if r.Consume != nil {
		if values, err := r.Consume(ctx, c, topic, 1); err != nil || len(values) != 1 || string(values[0]) != "first" {
			return errors.Join(fmt.Errorf(`consuming gave %q, and the topic begins with "first"`, values), err)
		}
	}
	if r.Produce != nil {
		if err := r.Produce(ctx, c, topic, []byte(value)); err != nil {
			return fmt.Errorf("producing: %w", err)
		}
	}
	return nil
}

// refuses checks that a client can neither read nor write, and is told so.
func (r *rig) refuses(ctx context.Context, c Client, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, refusalWait)
	defer cancel()
	if r.Produce != nil && r.Produce(ctx, c, topic, []byte("forbidden")) == nil {
		return errors.New("producing has succeeded, and must fail")
	}
	if r.Consume != nil {
		if _, err := r.Consume(ctx, c, topic, 1); err == nil {
			return errors.New("consuming has succeeded, and must fail")
		}
	}
	if ctx.Err() != nil {
		return errors.New("the client was left waiting, and must be refused")
	}
	return nil
}

func (r *rig) checkTraffic(ctx context.Context) error {
	topic, err := r.newTopic(ctx, "first")
	if err != nil {
		return err
	}
	want := []string{"first"}
	for i, address := range r.addresses {
		value := fmt.Sprint("via", i+1)
		if err := r.serves(ctx, Client{Address: address}, topic, value); err != nil {
			return fmt.Errorf("at broker %d: %w", i+1, err)
		}
		if r.Produce != nil {
			want = append(want, value)
		}
	}
	if r.Consume != nil {
		values, err := r.Consume(ctx, Client{Address: r.addresses[0]}, topic, len(want))
		if err != nil || string(bytes.Join(values, []byte(" "))) != strings.Join(want, " ") {
			return errors.Join(fmt.Errorf("consuming gave %q, and must give %q", values, want), err)
		}
	}
	if stored, err := r.stored(ctx, topic); err != nil || !slices.Equal(stored, want) {
		return errors.Join(fmt.Errorf("the topic has %q, and must have %q", stored, want), err)
	}
	return nil
}

func (r *rig) checkCrowd(ctx context.Context) error {
	topic, err := r.newTopic(ctx)
	if err != nil {
		return err
	}
	var (
		want    []string
		clients errgroup.Group
	)
	for i := range 50 {
		value := fmt.Sprintf("value%02d", i)
		want = append(want, value)
		clients.Go(func() error { return r.Produce(ctx, Client{Address: r.addresses[i%2]}, topic, []byte(value)) })
	}
	if err := clients.Wait(); err != nil {
		return err
	}
	stored, err := r.stored(ctx, topic)
	if slices.Sort(stored); err != nil || !slices.Equal(stored, want) {
		return errors.Join(fmt.Errorf("%d clients were told that their values are stored, and the topic has %q", len(want), stored), err)
	}
	return nil
}

func (r *rig) checkUnknownTopic(ctx context.Context) error {
	return r.refuses(ctx, Client{Address: r.addresses[0]}, "nowhere")
}

// checkRefusals returns a topic that only its owner may use, once it has seen these clients refused.
func (r *rig) checkRefusals(ctx context.Context, clients map[string]Client) (string, error) {
	topic, err := r.newTopic(ctx, "first")
	if err == nil {
		err = r.reserve(ctx, topic)
	}
	if err != nil {
		return "", err
	}
	for who, c := range clients {
		c.Address = r.addresses[0]
		if err := r.refuses(ctx, c, topic); err != nil {
			return "", fmt.Errorf("for %s: %w", who, err)
		}
	}
	if ends, err := r.client.Offsets(ctx, topic, client.Latest()); err != nil || ends[0] != 1 {
		return "", errors.Join(errors.New("a record that was refused has been stored"), err)
	}
	return topic, nil
}

func (r *rig) checkRights(ctx context.Context) error {
	_, err := r.checkRefusals(ctx, map[string]Client{"a client that has no right to the topic": {}})
	return err
}

func (r *rig) checkLogins(ctx context.Context) error {
	topic, err := r.checkRefusals(ctx, map[string]Client{
		"a user who has no right to the topic": {User: stranger, Password: password},
		"a wrong password":                     {User: owner, Password: "wrong"},
	})
	if err != nil {
		return err
	}
	return r.serves(ctx, Client{r.addresses[0], owner, password}, topic, "second")
}

func (r *rig) checkRubbish(ctx context.Context) error {
	topic, err := r.newTopic(ctx, "first")
	if err != nil {
		return err
	}
	before := r.processes()
	for _, rubbish := range []string{"", "\n", "\x00\x00\x00\x00", strings.Repeat("\xff", 1<<20), strings.Repeat("a b\r\n", 1000)} {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.addresses[0])
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, _ = conn.Write([]byte(rubbish)) // which the handler may cut short
	}
	if err := r.serves(ctx, Client{Address: r.addresses[0]}, topic, "second"); err != nil {
		return err
	}
	if !slices.Equal(before, r.processes()) {
		return errors.New("the handler has crashed")
	}
	return nil
}

var startLine = regexp.MustCompile(`msg="the handler is running" node=1 handler=\S+ pid=(\d+)`)

// processes returns the ids of those that the first broker has had for the handler.
func (r *rig) processes() (ids []int) {
	for _, line := range startLine.FindAllStringSubmatch(r.cluster.Log(), -1) {
		id, _ := strconv.Atoi(line[1])
		ids = append(ids, id)
	}
	return ids
}

func (r *rig) checkKill(ctx context.Context) error {
	topic, err := r.newTopic(ctx, "first")
	if err != nil {
		return err
	}
	before := r.processes()
	if len(before) == 0 {
		return errors.New("the log no longer names the handler's process: has it logged megabytes?")
	}
	process, err := os.FindProcess(before[len(before)-1])
	if err == nil {
		err = errors.Join(process.Kill(), process.Release())
	}
	for err == nil && slices.Equal(before, r.processes()) {
		err = notify.Sleep(ctx, 10*time.Millisecond, nil)
	}
	if err != nil {
		return fmt.Errorf("waiting for a new process: %w", err)
	}
	return r.serves(ctx, Client{Address: r.addresses[0]}, topic, "second")
}

func (r *rig) checkStop(ctx context.Context) error {
	idle, err := new(net.Dialer).DialContext(ctx, "tcp", r.addresses[1])
	if err != nil {
		return err
	}
	defer idle.Close()
	topic, err := r.newTopic(ctx, "first")
	if err == nil { // by the end of which the handler has that connection
		err = r.serves(ctx, Client{Address: r.addresses[1]}, topic, "second")
	}
	if err == nil {
		err = r.cluster.Node(2).Stop()
	}
	if err == nil && strings.Contains(r.cluster.Log(), "stopping without having finished the requests in hand") {
		return errors.New("its Drain has failed, or has waited for a client that has no request in hand")
	}
	return err
}
