package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/proto/apipb"
)

const followPause = 500 * time.Millisecond

func (r running) describe() report.Function { return report.DescribeFunction(r.Function, r.instances) }

func (f *functionFlags) listCommand() *cobra.Command {
	command := f.verb("list", "List the %ss")
	command.Args, command.Example = arguments(0, 0), "  balsa "+spec.KindName(f.kind)+" list"
	command.RunE = f.manage(func(a *functionAdmin, _ []string) error {
		all, err := a.list("")
		if err != nil {
			return err
		}
		described, rows := []report.Function{}, table.New(command.OutOrStdout(), "NAME", "STATUS", "INSTANCES", "FROM", "TO", "OWNER")
		for _, r := range all {
			d, to := r.describe(), r.Output
			if described = append(described, d); r.Kind == spec.Sink {
				to = r.Connector
			}
			if !f.json {
				rows.Row(d.Name, d.Status, r.Instances(), cmp.Or(d.Options["input"], r.Connector), to, d.Owner)
			}
		}
		if f.json {
			return printJSON(command.OutOrStdout(), described)
		}
		return rows.Flush()
	})
	return command
}

func (f *functionFlags) statusCommand() *cobra.Command {
	command := f.verb("status NAME", "Show a %s's options, and how its instances do", "")
	command.Long = command.Short + ". An instance counts from when it was given to its worker."
	command.RunE = f.manage(func(a *functionAdmin, args []string) error {
		r, err := a.find(args[0])
		if err != nil {
			return err
		} else if f.json {
			return printJSON(command.OutOrStdout(), r.describe())
		}
		return r.show(command)
	})
	return command
}

func (r running) show(command *cobra.Command) error {
	d, head := r.describe(), table.New(command.OutOrStdout())
	own := []spec.Value{{Name: d.Kind, Text: d.Name}, {Name: "status", Text: d.Status}, {Name: "owner", Text: d.Owner}, {Name: "group", Text: d.Group}}
	for _, value := range append(own, spec.Values(r.FunctionSpec)...) {
		if value.Text != "" {
			head.Row(value.Name, value.Text)
		}
	}
	if err := head.Flush(); err != nil || r.Stopped {
		return err
	}
	_ = say(command, "") // the table would fail too
	rows, notes := table.New(command.OutOrStdout(), "INSTANCE", "WORKER", "STATUS", "READ", "WRITTEN", "FAILURES", "DEAD", "DROPPED", "RESTARTS"), ""
	for i, in := range d.Instances {
		if rows.Row(in.Instance, cell(in.Worker), in.Status, in.Read, in.Written, in.Failures, in.DeadLetters, in.Dropped, in.Restarts); in.LastError != "" {
			notes += fmt.Sprintf("\nThe last error of instance %d, at %s: %s", in.Instance, in.LastErrorTime, printable(in.LastError))
		}
		for _, m := range r.instances[i].Metrics {
			notes += fmt.Sprintf("\nInstance %d has observed %s: count %d, sum %g, last %g", in.Instance, table.Text(m.Name), m.Count, m.Sum, m.Last)
		}
	}
	if err := rows.Flush(); err != nil || notes == "" {
		return err
	}
	return say(command, "%s", notes)
}

func (f *functionFlags) logsCommand() *cobra.Command {
	command := f.verb("logs NAME", "Print what a %s has logged", "", "--follow")
	command.Long = command.Short + ". Each worker has the last 1,000 lines, in memory."
	follow := command.Flags().BoolP("follow", "f", false, "go on until Ctrl-C")
	command.RunE = f.manage(func(a *functionAdmin, args []string) error {
		return withSignals(command.Context(), func(_, asked context.Context) error {
			request, silent := &apipb.GetFunctionLogsRequest{Name: args[0], Kind: f.kind, After: map[int32]int64{}}, []int32(nil)
			for {
				ctx, cancel := a.step()
				response, err := a.service.GetFunctionLogs(ctx, request)
				if cancel(); asked.Err() != nil {
					return nil
				} else if err != nil {
					return wordsOf(err)
				}
				for _, line := range response.Lines {
					if request.After[line.Worker] = line.Sequence; err == nil {
						err = f.printLogLine(command, line)
					}
				}
				if len(response.SilentWorkers) > 0 && !slices.Equal(silent, response.SilentWorkers) {
					_, _ = fmt.Fprintln(command.ErrOrStderr(), "balsa: lines may be missing, since these workers do not answer:", table.Text(response.SilentWorkers))
				}
				if silent = response.SilentWorkers; err != nil || !*follow || notify.Sleep(asked, followPause, nil) != nil {
					return err
				}
			}
		})
	})
	return command
}

func (f *functionFlags) printLogLine(command *cobra.Command, line *apipb.FunctionLogLine) error {
	at := time.UnixMilli(line.TimeMs).UTC().Format(report.TimeLayout)
	if f.json {
		object := map[string]any{"time": at, "level": line.Level, "instance": line.Instance, "text": line.Text}
		if line.Worker >= 0 {
			object["worker"] = line.Worker
		}
		return json.NewEncoder(command.OutOrStdout()).Encode(object)
	}
	return say(command, "%s %-5s [%d] %s", at, line.Level, line.Instance, printable(line.Text))
}
