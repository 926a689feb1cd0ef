package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/proto/apipb"
)

const maxLogLines = 200

func (c *Console) functions(ctx context.Context, r *request) (any, error) {
	skip, err := r.number("skip")
	if err = cmp.Or(err, c.needBrokers()); err != nil {
		return nil, err
	}
	return c.calls.spend(ctx, func(ctx context.Context) (any, error) {
		page := list[report.Function]{Rows: []report.Function{}}
		err := c.node.Brokers.Functions(r.caller).List(ctx, new(apipb.ListFunctionsRequest), func(one *apipb.ListFunctionsResponse) error {
			if f := image.FunctionFrom(one.Function); r.matches(f.Name) {
				if page.Total++; page.Total > skip && len(page.Rows) < pageSize {
					page.Rows = append(page.Rows, report.DescribeFunction(f, one.Instances))
				}
			}
			return nil
		})
		return page, err
	})
}

type functionPage struct {
	report.Function
	// Log is nil for a caller who may not read it.
	Log []logLine `json:"log"`
}

type logLine struct {
	TimeMs   int64  `json:"time"`
	Level    string `json:"level"`
	Instance int32  `json:"instance"`
	Text     string `json:"text"`
}

func (c *Console) function(ctx context.Context, r *request) (any, error) {
	if err := c.needBrokers(); err != nil {
		return nil, err
	}
	return c.calls.spend(ctx, func(ctx context.Context) (any, error) {
		var page functionPage
		service, name := c.node.Brokers.Functions(r.caller), cmp.Or(r.Get("name"), " ") // "" would ask for all
		if err := service.List(ctx, &apipb.ListFunctionsRequest{Name: name}, func(one *apipb.ListFunctionsResponse) error {
			page.Function = report.DescribeFunction(image.FunctionFrom(one.Function), one.Instances)
			return nil
		}); err != nil {
			return nil, failf(http.StatusNotFound, "%s", status.Convert(err).Message())
		}
		logs, err := service.Logs(ctx, &apipb.GetFunctionLogsRequest{Name: name})
		if status.Code(err) == codes.PermissionDenied {
			return page, nil
		} else if err != nil {
			return nil, failf(http.StatusNotFound, "%s", status.Convert(err).Message())
		}
		if page.Log = []logLine{}; len(logs.SilentWorkers) > 0 {
			r.warn(fmt.Errorf("log lines may be missing, since these workers do not answer: %v", logs.SilentWorkers))
		}
		for _, line := range logs.Lines[max(len(logs.Lines)-maxLogLines, 0):] {
			page.Log = append(page.Log, logLine{line.TimeMs, line.Level, line.Instance, line.Text})
		}
		return page, nil
	})
}
