package worker

import (
	"context"
	"log/slog"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/worker/instance"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// checksAtOnce bounds the modules that are being compiled for checks.
const checksAtOnce = 2

// CheckFunction implements [nodepb.WorkerServiceServer].
func (w *Worker) CheckFunction(ctx context.Context, r *nodepb.CheckFunctionRequest) (*nodepb.CheckFunctionResponse, error) {
	select {
	case w.checking <- struct{}{}:
		defer func() { <-w.checking }()
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	f := image.FunctionFrom(r.GetFunction())
	err := w.checkMemory(f)
	if err == nil {
		err = instance.Check(ctx, w.instanceConfig(f, nil, &instance.Monitor{Log: func(slog.Level, string) {}}))
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, strings.ToValidUTF8(err.Error(), "?"))
	}
	return new(nodepb.CheckFunctionResponse), nil
}

// DescribeInstances implements [nodepb.WorkerServiceServer].
func (w *Worker) DescribeInstances(_ context.Context, r *nodepb.DescribeInstancesRequest) (*nodepb.DescribeInstancesResponse, error) {
	response := &nodepb.DescribeInstancesResponse{Runs: map[string]*apipb.InstanceStatus{}}
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, run := range w.runs {
		if r.GetName() == "" || r.GetName() == run.function.Name {
			described := run.monitor.Status()
			described.Function, described.Instance, described.Worker = run.function.Name, run.assignment.Instance, run.assignment.Worker
			response.Runs[id.String()] = described
		}
	}
	return response, nil
}

// ReadLogs implements [nodepb.WorkerServiceServer].
func (w *Worker) ReadLogs(_ context.Context, r *nodepb.ReadLogsRequest) (*nodepb.ReadLogsResponse, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if book := w.books[metadatapb.UUIDFrom(r.GetFunctionId())]; book != nil {
		return &nodepb.ReadLogsResponse{Lines: book.after(r.GetAfter())}, nil
	}
	return new(nodepb.ReadLogsResponse), nil
}
