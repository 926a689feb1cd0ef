package console

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/internal/inspect"
)

const (
	timelineSize = 50
	maxDiffSize  = 1000
	// pastViewsKept is enough for a difference. They are dropped after pastViewLife, since each may be a whole image.
	pastViewsKept = 2
	pastViewLife  = time.Minute
)

// pastViews spares a replay for each step of a walk through an earlier image.
type pastViews struct {
	mu     sync.Mutex
	kept   []pastView
	expiry *time.Timer
}

type pastView struct {
	point inspect.Point
	inspect.View
}

func (p *pastViews) find(point inspect.Point) (inspect.View, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, past := range p.kept {
		if past.point == point {
			return past.View, true
		}
	}
	return inspect.View{}, false
}

func (p *pastViews) keep(point inspect.Point, view inspect.View) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kept = append([]pastView{{point, view}}, p.kept[:min(len(p.kept), pastViewsKept-1)]...)
	if p.expiry == nil {
		p.expiry = time.AfterFunc(pastViewLife, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.kept = nil
		})
	}
	p.expiry.Reset(pastViewLife)
}

// point reads a parameter, which is the present if it is missing. It is never later than the request's image, though the
// directory may hold more: what is not committed yet, or has come since "balsa image serve" began, or follows its --at.
func (r *request) point(name string) (inspect.Point, error) {
	latest, text := r.image.Provenance(), strings.TrimSpace(r.Get(name))
	present := strconv.FormatInt(latest.Position.Offset, 10)
	point, err := inspect.ParsePoint(cmp.Or(text, present), time.Now())
	if err != nil {
		return point, failf(http.StatusBadRequest, "%w", err)
	}
	if when, timed := point.Time(); timed && !when.Before(latest.Time) {
		return inspect.ParsePoint(present, when)
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset > latest.Position.Offset {
		return point, failf(http.StatusNotFound, "there is no offset %d: the history ends at %s", offset, present)
	}
	return point, nil
}

// replay runs work on the history. What fails before the time is up is a point or a path that it does not have.
func (c *Console) replay(ctx context.Context, work func(context.Context, *inspect.Journal) (any, error), warn func(error)) (any, error) {
	return c.replays.spend(ctx, func(ctx context.Context) (any, error) {
		journal, err := inspect.JournalInDir(c.node.Dir)
		if err != nil {
			return nil, err
		}
		journal.Warn = warn
		found, err := work(ctx, journal)
		if err != nil && ctx.Err() == nil {
			return nil, failf(http.StatusNotFound, "%w", err)
		}
		return found, err
	})
}

// viewAt returns the image at the point in a parameter.
func (c *Console) viewAt(ctx context.Context, r *request, name string) (inspect.View, error) {
	if r.Get(name) == "" {
		return inspect.View{NodeID: c.node.ID, Image: r.image}, nil
	}
	point, err := r.point(name)
	if err != nil {
		return inspect.View{}, err
	}
	view, found := c.past.find(point)
	if !found {
		var warning error
		if _, err = c.replay(ctx, func(ctx context.Context, journal *inspect.Journal) (_ any, err error) {
			view, err = journal.At(ctx, point)
			return nil, err
		}, func(err error) { warning = cmp.Or(warning, err) }); err != nil {
			return view, err
		}
		view.Warning = warning
		c.past.keep(point, view)
	}
	r.warn(view.Warning)
	return view, nil
}

func (c *Console) timeline(ctx context.Context, r *request) (any, error) {
	until, err := r.point("until")
	if err != nil {
		return nil, err
	}
	return c.replay(ctx, func(ctx context.Context, journal *inspect.Journal) (any, error) {
		return journal.Timeline(ctx, r.Get("path"), until, timelineSize)
	}, r.warn)
}

// position is where an image stands.
type position struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
}

func positionOf(view inspect.View) position {
	return position{view.Image.Provenance().Position.Offset, view.Image.Provenance().Time}
}

func (c *Console) imagePage(ctx context.Context, r *request) (any, error) {
	skip, err := r.number("skip")
	if err != nil {
		return nil, err
	}
	view, err := c.viewAt(ctx, r, "at")
	if err != nil {
		return nil, err
	}
	return c.walks.spend(ctx, func(context.Context) (any, error) {
		type answer struct {
			position
			// Entry is nil if nothing is at the path, which Missing then explains. That is no failure: it may have been deleted.
			Entry   *inspect.Page `json:"entry"`
			Missing string        `json:"missing"`
		}
		entry, err := view.Root().Find(r.Get("path"))
		if err != nil {
			return answer{positionOf(view), nil, err.Error()}, nil
		}
		return answer{positionOf(view), new(entry.Page(skip, pageSize)), ""}, nil
	})
}

func (c *Console) diff(ctx context.Context, r *request) (any, error) {
	from, err := c.viewAt(ctx, r, "from")
	if err != nil {
		return nil, err
	}
	to, err := c.viewAt(ctx, r, "at")
	if err != nil {
		return nil, err
	}
	return c.walks.spend(ctx, func(context.Context) (any, error) {
		changes, more := inspect.Changes(from, to, r.Get("path"), maxDiffSize)
		return map[string]any{"from": positionOf(from), "to": positionOf(to), "changes": changes, "more": more}, nil
	})
}
