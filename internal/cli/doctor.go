package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	// A busy node is always a few offsets behind, so only more than maxLag is reported.
	maxLag = 1000
	// maxDials is how many addresses are tried at once.
	maxDials = 32
	// maxExamples is how many partitions a finding names.
	maxExamples = 3
)

// The severities of a finding. A note does not make a cluster unhealthy.
const (
	severityProblem = "problem"
	severityNote    = "note"
)

type finding struct {
	Severity string `json:"severity"`
	// Check is "address", "broker", "quorum", "lag", "recovery", "replica", "strays", "transaction" or the condition of some partitions.
	Check   string `json:"check"`
	Summary string `json:"summary"`
	Remedy  string `json:"remedy"`
}

func problem(check, remedy, format string, args ...any) finding {
	return finding{severityProblem, check, fmt.Sprintf(format, args...), remedy}
}

type diagnosis struct {
	Healthy    bool      `json:"healthy"`
	Nodes      int       `json:"nodes"`
	Partitions int       `json:"partitions"`
	Findings   []finding `json:"findings"`
}

func doctorCommand() *cobra.Command {
	f := new(remoteFlags)
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check a cluster's health, and say what to do about each problem",
		Long: `Dial every address that a node advertises, and check the quorum, each node's lag and every replica,
and look for transactions that hang. Run it where the clients run, since that is where the addresses must work.
It changes nothing.

The status is 0 if there is no problem, and otherwise 1. A note is no problem.`,
		Example: `  balsa doctor
  balsa doctor --bootstrap localhost:9092,localhost:9093 --json`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			d, err := diagnose(command, f)
			if err != nil {
				return err
			}
			if f.json {
				err = printJSON(command.OutOrStdout(), d)
			} else {
				err = d.print(command)
			}
			if err == nil && !d.Healthy {
				return errors.New("the cluster is not healthy")
			}
			return err
		},
	}
	f.addTo(command)
	return command
}

func diagnose(command *cobra.Command, f *remoteFlags) (diagnosis, error) {
	view, err := firstThatAnswers(command.Context(), f, inspect.FromNode)
	if err != nil {
		return diagnosis{}, err
	}
	members := view.Members()
	nodes := len(members)
	recovery, _ := view.Image.Cluster().Recovery()
	if recovery.Closed() { // then every broker is fenced, and none serves
		members = slices.DeleteFunc(members, func(m inspect.Member) bool { return m.Fenced })
	}
	findings, down := checkAddresses(command.Context(), members, min(f.timeout, dialTimeout))
	reachable := !failed(findings, "address")
	var status report.Quorum
	err = f.run(func(command *cobra.Command, r remote, _ []string) (err error) {
		status, err = describeQuorum(command, r)
		return err
	})(command, nil)
	if err != nil {
		findings = append(findings, problem("quorum", `start a majority of the controllers, or see "balsa quorum recover" if most are lost; `+
			"until then nothing can change, and this report may be stale",
			"no leader of the quorum answers: %v", err))
	} else {
		findings = append(findings, checkQuorum(status, down)...)
	}
	if recovery.Closed() {
		findings = append(findings, checkClosed(recovery)...)
	} else {
		findings = append(findings, checkServing(command, f, view, down, reachable)...)
	}
	return diagnosis{
		Healthy: !slices.ContainsFunc(findings, func(f finding) bool { return f.Severity == severityProblem }),
		Nodes:   nodes, Partitions: view.Image.Topics().PartitionCount(), Findings: append([]finding{}, findings...),
	}, context.Cause(command.Context())
}

// checkServing finds what is wrong with partitions, replicas and transactions. Reachable says that every address answers.
func checkServing(command *cobra.Command, f *remoteFlags, view inspect.View, down map[int32]bool, reachable bool) []finding {
	findings := checkPartitions(view)
	findings = append(findings, checkStrays(command.Context(), view.Image, down, f.timeout)...)
	findings = append(findings, checkReplicas(command.Context(), view, down, f.timeout)...)
	// Without every broker and leader there is no telling who owns a transaction. A large cluster that shows no sign
	// of having had any is spared the question to each partition.
	if topics := view.Image.Topics(); (topics.ByName(topicname.Transactions) != nil || topics.PartitionCount() <= alwaysAsked) &&
		reachable && !failed(findings, "offline") {
		findings = append(findings, checkTransactions(command, f)...)
	}
	return findings
}

func failed(findings []finding, check string) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.Check == check })
}

// checkAddresses dials every endpoint. It also returns the nodes that answer at none.
func checkAddresses(ctx context.Context, members []inspect.Member, timeout time.Duration) (findings []finding, down map[int32]bool) {
	var dials errgroup.Group
	dials.SetLimit(maxDials)
	failures := make([][]error, len(members))
	for i, member := range members {
		failures[i] = make([]error, len(member.Endpoints))
		for j, endpoint := range member.Endpoints {
			dials.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				failures[i][j] = member.AnswersAt(ctx, endpoint.Address())
				return nil
			})
		}
	}
	_ = dials.Wait() // none returns an error

	down = map[int32]bool{}
	for i, member := range members {
		down[member.ID] = !slices.Contains(failures[i], nil)
		if member.Fenced {
			findings = append(findings, problem("broker",
				fmt.Sprintf(`start it, or read its log if it runs; "balsa image why /cluster/brokers/%d" tells what happened`, member.ID),
				"broker %d is fenced", member.ID))
		}
		for j, err := range failures[i] {
			if endpoint := member.Endpoints[j]; err != nil {
				findings = append(findings, problem("address",
					"start the node if it is down; if it runs, correct its advertised.listeners, or the network between here and there",
					"node %d does not answer at %s://%s: %v", member.ID, endpoint.Listener, endpoint.Address(), err))
			}
		}
	}
	return findings, down
}

func checkQuorum(status report.Quorum, down map[int32]bool) (findings []finding) {
	voters, missing := 0, []int32{}
	for _, n := range status.Nodes {
		if n.Lag != nil && *n.Lag > maxLag {
			findings = append(findings, problem("lag", "wait if it has just started; otherwise look at its disk, its CPU and its log",
				"node %d is %d offsets behind the leader", n.ID, *n.Lag))
		}
		if n.Role == "observer" {
			continue
		}
		if voters++; status.Lacks(n, down) {
			missing = append(missing, n.ID)
		}
	}
	if len(missing) > 0 {
		findings = append(findings, problem("quorum", `start them, or mend the network between them and the leader; "balsa quorum replace" is for one that is lost`,
			"the quorum lacks %d of its %d voters (%s), and can lose %d more", len(missing), voters, table.Text(missing),
			max(voters-len(missing)-(voters/2+1), 0)))
	}
	if voters%2 == 0 {
		findings = append(findings, finding{severityNote, "quorum",
			fmt.Sprintf("the quorum has %d voters, which survive no more failures than %d would", voters, voters-1),
			`add or remove one, with "balsa quorum"`})
	}
	return findings
}

func checkPartitions(view inspect.View) (findings []finding) {
	for _, kind := range []finding{
		{severityProblem, "offline", "no leader", `"balsa partition status --troubled" tells which brokers to start, and "balsa image why PATH" how the leader was lost`},
		{severityProblem, "under-min-isr", "fewer replicas in sync than min.insync.replicas", "start the brokers that are missing from their ISRs"},
		{severityProblem, "under-replicated", "a replica out of sync", "start the brokers that are missing from their ISRs, or wait for them to catch up"},
		{severityNote, "non-preferred", "a leader other than the first replica", `once that is in sync, run "balsa partition elect --all"`},
	} {
		total, examples := 0, []string{}
		for _, entry := range view.Partitions(kind.Check) {
			if total++; total <= maxExamples {
				examples = append(examples, entry.Path)
			}
		}
		if total > maxExamples {
			examples = append(examples, fmt.Sprintf(`and more, which "balsa image find %s" lists`, kind.Check))
		}
		if total > 0 {
			kind.Summary = fmt.Sprintf("%s with %s: %s", count(total, "partition"), kind.Summary, strings.Join(examples, ", "))
			findings = append(findings, kind)
		}
	}
	return findings
}

// checkReplicas has a finding for each broker that says that replicas of its own are in trouble.
func checkReplicas(ctx context.Context, view inspect.View, down map[int32]bool, timeout time.Duration) (findings []finding) {
	s := newSurvey(view.Image, timeout)
	for id, isDown := range down {
		if isDown {
			s.links[id] = &link{failure: errors.New("it is down")} // which is a finding already
		}
	}
	totals, examples := map[int32]int{}, map[int32]string{}
	s.run(ctx, partitionsOf(view.Image.Topics().All()), func(p partitionStatus) {
		for _, r := range p.Replicas {
			if r.Log == nil || r.Trouble == "" {
				continue
			}
			if totals[r.Broker]++; totals[r.Broker] == 1 {
				examples[r.Broker] = p.placed.path() + ": " + r.Trouble
			}
		}
	})
	for _, id := range slices.Sorted(maps.Keys(totals)) {
		findings = append(findings, problem("replica", `free or replace its disk if that is the cause; "balsa partition status --troubled" lists them`,
			"broker %d has %s in trouble, such as %s", id, count(totals[id], "replica"), examples[id]))
	}
	return findings
}

// alwaysAsked is how many partitions are asked for open transactions even if the cluster has no transaction topic.
const alwaysAsked = 100_000

func checkTransactions(command *cobra.Command, f *remoteFlags) []finding {
	var hanging []openTransaction
	err := f.administer(func(a *admin, _ []string) (err error) {
		hanging, err = a.findHanging(nil)
		return err
	})(command, nil)
	if err != nil {
		return []finding{{severityNote, "transaction", fmt.Sprintf("there is no telling whether a transaction hangs: %v", err), `run "balsa txn list --hanging" later`}}
	} else if len(hanging) == 0 {
		return nil
	}
	return []finding{problem("transaction", `"balsa txn list --hanging" lists them, and "balsa txn abort" ends them`,
		"no coordinator will end %s, such as that of producer %d in %s, which holds up read_committed consumers",
		count(len(hanging), "open transaction"), hanging[0].ProducerID, hanging[0].Place)}
}

func (d diagnosis) print(command *cobra.Command) error {
	var report strings.Builder
	for _, f := range d.Findings {
		fmt.Fprintf(&report, "%s: %s\n  remedy: %s\n", f.Severity, table.Text(f.Summary), f.Remedy)
	}
	outcome := "healthy"
	if !d.Healthy {
		outcome = "not healthy"
	}
	return say(command, "%sChecked %s and %s: %s.", report.String(), count(d.Nodes, "node"), count(d.Partitions, "partition"), outcome)
}
