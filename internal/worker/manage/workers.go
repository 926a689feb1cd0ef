package manage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/worker"
	"github.com/balsa/balsa/internal/worker/instance"
	"github.com/balsa/balsa/proto/apipb"
)

// askTimeout is how long a worker has to tell of its instances.
const askTimeout = 3 * time.Second

// method is one of a worker's, as its server has it and as its client does.
type method[Request, Response any] struct {
	local  func(*worker.Worker, context.Context, *Request) (*Response, error)
	remote func(nodepb.WorkerServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error)
}

var (
	checkFunction = method[nodepb.CheckFunctionRequest, nodepb.CheckFunctionResponse]{(*worker.Worker).CheckFunction, nodepb.WorkerServiceClient.CheckFunction}
	readLogs      = method[nodepb.ReadLogsRequest, nodepb.ReadLogsResponse]{(*worker.Worker).ReadLogs, nodepb.WorkerServiceClient.ReadLogs}

	describeInstances = method[nodepb.DescribeInstancesRequest, nodepb.DescribeInstancesResponse]{
		(*worker.Worker).DescribeInstances, nodepb.WorkerServiceClient.DescribeInstances,
	}
)

func (m method[Request, Response]) ask(ctx context.Context, s *server, w image.Worker, request *Request) (*Response, error) {
	if w.ID == s.Transport.NodeID() && s.Local != nil {
		return m.local(s.Local, ctx, request)
	}
	conn, err := s.Transport.DialRPCOn(ctx, transport.Peer{ID: w.ID, Address: w.Address()}, nodepb.Channel_CHANNEL_WORKER)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return m.remote(nodepb.NewWorkerServiceClient(conn), ctx, request)
}

// askAll has nil for each live worker that does not answer.
func (m method[Request, Response]) askAll(ctx context.Context, s *server, request func(worker int32) *Request) map[int32]*Response {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	responses := map[int32]*Response{}
	for _, w := range s.Image().LiveWorkers() {
		asking.Go(func() {
			response, _ := m.ask(ctx, s, w, request(w.ID))
			mu.Lock()
			defer mu.Unlock()
			responses[w.ID] = response
		})
	}
	asking.Wait()
	return responses
}

// checkWithWorker asks the first that answers, of those that may run a function.
func (s *server) checkWithWorker(ctx context.Context, f image.Function) error {
	live := s.Image().LiveWorkers()
	for _, id := range f.Workers {
		if !slices.ContainsFunc(live, func(w image.Worker) bool { return w.ID == id }) {
			return fail(codes.FailedPrecondition, "worker names node %d, which is no live worker", id)
		}
	}
	failure := fail(codes.FailedPrecondition, "no worker is live; start one, or let a broker have balsa.worker.enable")
	for _, w := range live {
		if !f.MayRunOn(w.ID) {
			continue
		}
		_, err := checkFunction.ask(ctx, s, w, &nodepb.CheckFunctionRequest{Function: f.Record().GetFunction()})
		if err == nil || status.Code(err) == codes.InvalidArgument {
			return err
		}
		failure = fail(codes.Unavailable, "no worker has answered; worker %d: %v", w.ID, err)
	}
	return failure
}

func (s *server) describe(ctx context.Context, name string) map[int32]*nodepb.DescribeInstancesResponse {
	return describeInstances.askAll(ctx, s, func(int32) *nodepb.DescribeInstancesRequest { return &nodepb.DescribeInstancesRequest{Name: name} })
}

// awaitEnd gives the instances of a function that has been stopped the time to commit, so that its group and its topics are left alone afterwards.
func (s *server) awaitEnd(ctx context.Context, f image.Function) {
	ctx, cancel := context.WithTimeout(ctx, instance.DrainTimeout+time.Second)
	defer cancel()
	busy := func(r *nodepb.DescribeInstancesResponse) bool { return len(r.GetRuns()) > 0 }
	for pace := notify.NewPace(100 * time.Millisecond); f.Stopped && slices.ContainsFunc(slices.Collect(maps.Values(s.describe(ctx, f.Name))), busy); {
		if pace.Sleep(ctx, nil) != nil {
			return
		}
	}
}

func (s *server) ListFunctions(r *apipb.ListFunctionsRequest, stream apipb.FunctionService_ListFunctionsServer) error {
	return s.list(stream.Context(), r, stream.Send)
}

// List is ListFunctions within the process.
func (c Config) List(ctx context.Context, r *apipb.ListFunctionsRequest, send func(*apipb.ListFunctionsResponse) error) error {
	return (&server{Config: c}).list(ctx, r, send)
}

// Logs is GetFunctionLogs within the process.
func (c Config) Logs(ctx context.Context, r *apipb.GetFunctionLogsRequest) (*apipb.GetFunctionLogsResponse, error) {
	return (&server{Config: c}).GetFunctionLogs(ctx, r)
}

func (s *server) list(ctx context.Context, r *apipb.ListFunctionsRequest, send func(*apipb.ListFunctionsResponse) error) error {
	caller, img := s.Caller(ctx), s.Image()
	if r.Name != "" {
		if _, err := s.find(caller, r.Name, r.Kind); err != nil {
			return err
		}
	}
	described := sync.OnceValue(func() map[int32]*nodepb.DescribeInstancesResponse { return s.describe(ctx, r.Name) })
	for f := range img.Functions().All() {
		if f.Name != cmp.Or(r.Name, f.Name) || f.Kind != cmp.Or(r.Kind, f.Kind) || !s.maySee(caller, f) {
			continue
		}
		response := &apipb.ListFunctionsResponse{Function: f.Record().GetFunction()}
		for i := int32(0); i < f.Instances() && !f.Stopped; i++ {
			one := &apipb.InstanceStatus{Function: f.Name, Instance: i, Worker: -1, Phase: apipb.InstanceStatus_PHASE_UNASSIGNED}
			if a, assigned := img.Functions().Assignment(f.Name, i); assigned {
				if one.Worker, one.Phase = a.Worker, apipb.InstanceStatus_PHASE_UNSPECIFIED; described()[a.Worker] != nil {
					one.Phase = apipb.InstanceStatus_PHASE_STARTING // unless it has heard of it
				}
				one = cmp.Or(described()[a.Worker].GetRuns()[a.Run.String()], one)
			}
			if one.LastError != "" && s.checkControl(caller, f) != nil {
				one.LastError = "[only its owner may see this, as it may quote records]"
			}
			response.Instances = append(response.Instances, one)
		}
		if err := send(response); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) GetFunctionLogs(ctx context.Context, r *apipb.GetFunctionLogsRequest) (*apipb.GetFunctionLogsResponse, error) {
	caller := s.Caller(ctx)
	f, err := s.find(caller, r.Name, r.Kind)
	if err == nil {
		err = s.checkControl(caller, f)
	}
	if err != nil {
		return nil, err
	}
	response := new(apipb.GetFunctionLogsResponse)
	for id, answer := range readLogs.askAll(ctx, s, func(id int32) *nodepb.ReadLogsRequest {
		return &nodepb.ReadLogsRequest{FunctionId: f.ID.Bytes(), After: r.After[id]}
	}) {
		if response.Lines = append(response.Lines, answer.GetLines()...); answer == nil {
			response.SilentWorkers = append(response.SilentWorkers, id)
		}
	}
	slices.Sort(response.SilentWorkers)
	slices.SortFunc(response.Lines, func(a, b *apipb.FunctionLogLine) int { return cmp.Compare(a.Sequence, b.Sequence) })
	response.Lines = response.Lines[max(len(response.Lines)-worker.KeptLines, 0):]
	return response, nil
}
