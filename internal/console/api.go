package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/raftlog"
)

const (
	apiPrefix = "/console-private/"
	// pageSize is how many rows a list has.
	pageSize = 100
	// maxAnswerBytes is a last resort, since each answer has bounds of its own.
	maxAnswerBytes = 32 << 20
	// seatWait is how long a request waits for its turn.
	seatWait = 5 * time.Second
)

//go:embed web/*.html web/*.css web/*.js web/*.svg
var web embed.FS

func (c *Console) route() {
	c.routes = http.NewServeMux()
	pages, _ := fs.Sub(web, "web") // the name is valid
	c.routes.Handle("/", http.FileServerFS(pages))
	for name, answer := range map[string]endpoint{
		"session":   c.session,
		"overview":  following(c.overview),
		"map":       following(c.partitionMap),
		"timeline":  following(c.timeline),
		"image":     following(c.imagePage),
		"diff":      following(c.diff),
		"topics":    c.topics,
		"topic":     c.topic,
		"records":   c.records,
		"groups":    c.groups,
		"group":     c.group,
		"functions": c.functions,
		"function":  c.function,
	} {
		c.routes.HandleFunc(apiPrefix+name, func(w http.ResponseWriter, r *http.Request) { c.answer(w, r, answer) })
	}
}

// endpoint returns what is sent as JSON.
type endpoint func(context.Context, *request) (any, error)

// request is one call of the API, with the image and the rights as of its start.
type request struct {
	url.Values
	caller protocol.Caller
	image  *image.MetadataImage
	access acl.Access
	// warnings say why the answer is less than it should be.
	warnings []string
}

// statusError is a failure with its own HTTP status. Any other is 503.
type statusError struct {
	error
	status int
}

func failf(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

func (c *Console) answer(w http.ResponseWriter, r *http.Request, answer endpoint) {
	body, err := c.encode(r, answer)
	if err != nil {
		status := http.StatusServiceUnavailable
		if known, ok := errors.AsType[statusError](err); ok {
			status = known.status
		}
		http.Error(w, fmt.Sprintf("%.2000v", err), status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // the browser has left
}

func (c *Console) encode(r *http.Request, answer endpoint) ([]byte, error) {
	caller, img := r.Context().Value(callerKey{}).(protocol.Caller), c.node.Image()
	if c.pulse != nil && img.Provenance().Position == (raftlog.Position{}) {
		return nil, fmt.Errorf("node %d has not caught up yet: it is %s", c.node.ID, c.node.Phase())
	}
	call := &request{r.URL.Query(), caller, img, c.node.Policy.For(img, caller.Principal, caller.Address), []string{}}
	data, err := answer(r.Context(), call)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(map[string]any{"data": data, "warnings": call.warnings})
	if len(body) > maxAnswerBytes {
		return nil, fmt.Errorf("the answer would have more than %d MiB; the balsa command has no such limit", maxAnswerBytes>>20)
	}
	return body, err
}

func (r *request) warn(err error) {
	const most = 10
	if err == nil || len(r.warnings) == most {
		return
	}
	if text := fmt.Sprintf("%.2000v", err); len(r.warnings) == 0 || r.warnings[len(r.warnings)-1] != text {
		r.warnings = append(r.warnings, text)
	}
}

// number reads a parameter that is not negative, and is 0 if it is missing.
func (r *request) number(name string) (int, error) {
	if r.Get(name) == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(r.Get(name), 10, 30)
	if err != nil {
		return 0, failf(http.StatusBadRequest, "%s is %.100q, and must be a number from 0 up", name, r.Get(name))
	}
	return int(n), nil
}

// matches applies the parameter "filter" to a name.
func (r *request) matches(name string) bool {
	filter := r.Get("filter")
	return filter == "" || strings.Contains(strings.ToLower(name), strings.ToLower(filter))
}

func (r *request) need(op acl.Operation, resource acl.Resource) error {
	if refusal := r.access.Refusal(op, resource); refusal != nil {
		return failf(http.StatusForbidden, "%s", refusal.Message)
	}
	return nil
}

// mayFollow asks for the rights that the metadata needs over gRPC.
func (r *request) mayFollow() error {
	if err := r.need(acl.Describe, acl.Cluster); err != nil {
		return err
	}
	return r.need(acl.DescribeConfigs, acl.Cluster)
}

func following(answer endpoint) endpoint {
	return func(ctx context.Context, r *request) (any, error) {
		if err := r.mayFollow(); err != nil {
			return nil, err
		}
		return answer(ctx, r)
	}
}

// list is one page of Total rows.
type list[Row any] struct {
	Rows  []Row `json:"rows"`
	Total int   `json:"total"`
}

// pageOf takes a page out of all rows.
func pageOf[Row any](all []Row, skip int) list[Row] {
	return list[Row]{append([]Row{}, all[min(skip, len(all)):min(skip+pageSize, len(all))]...), len(all)}
}

// budget bounds how many requests of a kind run at once, and for how long each does.
type budget struct {
	seats   chan struct{}
	timeout time.Duration
}

func newBudget(seats int, timeout time.Duration) budget {
	return budget{make(chan struct{}, seats), timeout}
}

// spend runs work in its turn.
func (b budget) spend(ctx context.Context, work func(context.Context) (any, error)) (any, error) {
	select {
	case b.seats <- struct{}{}:
		defer func() { <-b.seats }()
	case <-time.After(seatWait):
		return nil, failf(http.StatusTooManyRequests, "the console is busy with %d such requests; try again", cap(b.seats))
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, fmt.Errorf("the console gives up after %s; the balsa command can wait longer", b.timeout))
	defer cancel()
	return work(ctx)
}

type session struct {
	Cluster string `json:"cluster"`
	Node    int32  `json:"node"`
	// Offset is 0 for a caller who may not follow the metadata.
	Offset int64 `json:"offset"`
	// Dir is "" for a running node.
	Dir string `json:"dir"`
	// User is "" without a login.
	User    string `json:"user"`
	Follows bool   `json:"follows"`
	// NoBrokers says why pages that need the brokers have nothing to show, or is "".
	NoBrokers string `json:"no_brokers"`
}

func (c *Console) session(_ context.Context, r *request) (any, error) {
	s := session{Cluster: r.image.Cluster().Identity().ID, Node: c.node.ID, Follows: r.mayFollow() == nil}
	if s.Follows {
		s.Offset = r.image.Provenance().Position.Offset
	}
	if c.pulse == nil {
		s.Dir = c.node.Dir
	}
	if r.caller.Principal != protocol.Anonymous {
		s.User = r.caller.Principal
	}
	if err := c.needBrokers(); err != nil {
		s.NoBrokers = err.Error()
	}
	return s, nil
}
