package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/recovery"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxRecoveredControllers is the most voters that a quorum may have.
const maxRecoveredControllers = 15

func quorumRecoverCommand(f *remoteFlags) *cobra.Command {
	var request recovery.Request
	var quorum string
	command := &cobra.Command{
		Use:   "recover [SOURCE...] --id ID --dir DIRECTORY --quorum ID@HOST:PORT,...",
		Short: "Found a new quorum from what is left, after most controllers are lost",
		Long: `Found the cluster's next generation in the directory of one controller, which must be stopped. Run it for
no other. The directory may be empty.

This is the last resort: if a majority of the controllers can be started, start them.

A SOURCE is the directory of a controller or a broker, a backup, or the HOST:PORT of a running node. --dir is one too,
and so is every running node that they know of. They are compared, and the latest is taken. Try --dry-run first.

Afterwards start this controller, and the others of --quorum with empty directories. Running brokers move over by
themselves. The cluster opens when every broker has, or has been given up with "balsa quorum give-up".`,
		Example: `  balsa quorum recover --id 1 --dir data/1 --quorum 1@host1:9192,2@host2:9192,3@host3:9192 --dry-run
  balsa quorum recover monday.backup data/4 host5:9092 --id 1 --dir data/1 --quorum 1@host1:9192`,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if request.Quorum, err = parseQuorum(quorum); err != nil {
				return usageError(command, err)
			}
			if err := checkRecoverFlags(request, f); err != nil {
				return usageError(command, err)
			}
			if request.Sources, request.Timeout = args, f.timeout; command.Flags().Changed("bootstrap") {
				request.Sources = append(request.Sources, f.addresses()...)
			}
			request.Credentials = transport.Credentials{TLS: f.client.TLS, User: f.client.Login.User, Password: f.client.Login.Password}
			report, err := recovery.Recover(command.Context(), request)
			if len(report.Candidates) == 0 {
				return err
			}
			described := describeRecovery(report, request)
			if f.json {
				return errors.Join(err, printJSON(command.OutOrStdout(), described))
			}
			return errors.Join(err, described.print(command, request))
		},
	}
	flags := command.Flags()
	flags.Int32Var(&request.NodeID, "id", 0, "the `ID` of the controller that will found the new quorum (required)")
	flags.StringVar(&request.Dir, "dir", "", "its data `DIRECTORY`, or its metadata.log.dir (required)")
	flags.StringVar(&quorum, "quorum", "", "all controllers of the new quorum, as `ID@HOST:PORT,...` (required)")
	flags.StringVar(&request.Use, "use", "", "take this `SOURCE`, and not the latest")
	flags.BoolVar(&request.AllowOlder, "allow-older", false, "go ahead although another candidate is later, or a broker turns out to be")
	flags.BoolVar(&request.DropSecrets, "drop-secrets", false, "go ahead without the secrets that only running nodes have")
	flags.Int32Var(&request.Margin, "margin", recovery.DefaultMargin, "lift epochs by `N` above the highest seen, and producer ids by N thousand")
	flags.BoolVar(&request.DryRun, "dry-run", false, "compare, say what would happen, and change nothing")
	for _, name := range []string{"id", "dir", "quorum"} {
		_ = command.MarkFlagRequired(name) // fails only for a flag that does not exist
	}
	return command
}

func checkRecoverFlags(request recovery.Request, f *remoteFlags) error {
	if request.Margin < 1 {
		return fmt.Errorf("--margin is %d, and must be at least 1", request.Margin)
	}
	return errors.Join(checkDirFlag(request.Dir), f.checkTimeout())
}

func parseQuorum(text string) (peers []transport.Peer, err error) {
	for entry := range strings.SplitSeq(text, ",") {
		id, address, err := parseController(strings.TrimSpace(entry))
		if err != nil {
			return nil, err
		}
		for _, other := range peers {
			if other.ID == id || other.Address == address {
				return nil, fmt.Errorf("--quorum has %s and %d@%s, and each controller needs its own id and address", other, id, address)
			}
		}
		peers = append(peers, transport.Peer{ID: id, Address: address})
	}
	if len(peers) > maxRecoveredControllers {
		return nil, fmt.Errorf("--quorum has %d controllers, and the most is %d", len(peers), maxRecoveredControllers)
	}
	return peers, nil
}

type recoveryReport struct {
	DryRun     bool             `json:"dry_run"`
	Candidates []candidateEntry `json:"candidates"`
	// Recovery is nil after a refusal.
	Recovery *recoveryOutcome `json:"recovery"`
}

type candidateEntry struct {
	Source string `json:"source"`
	Kind   string `json:"kind"`
	Node   int32  `json:"node"`
	// Image is nil if the candidate cannot be used.
	Image   *imageSummary `json:"image"`
	Trouble string        `json:"trouble,omitempty"`
	Chosen  bool          `json:"chosen"`
}

type recoveryOutcome struct {
	ID             metadatapb.UUID `json:"id"`
	Source         string          `json:"source"`
	Image          imageSummary    `json:"image"`
	LeaderEpoch    int32           `json:"leader_epoch"`
	BrokerEpoch    int64           `json:"broker_epoch"`
	ProducerID     int64           `json:"producer_id"`
	Awaited        []int32         `json:"awaited"`
	Silent         []int32         `json:"silent"`
	UnknownTopics  []string        `json:"unknown_topics"`
	DroppedSecrets []string        `json:"dropped_secrets"`
	KeptIn         string          `json:"kept_in,omitempty"`

	fromBackup, alsoBroker bool
}

func describeRecovery(report recovery.Report, request recovery.Request) recoveryReport {
	described := recoveryReport{DryRun: request.DryRun}
	for _, c := range report.Candidates {
		entry := candidateEntry{Source: c.Source, Kind: c.Kind, Node: c.NodeID, Trouble: c.Trouble}
		if c.Image != nil {
			entry.Image, entry.Chosen = new(summarizeImage(c.Image)), c.Source == report.Chosen.Source && c.Kind == report.Chosen.Kind
			if reach := c.Reach(); reach != c.Image.Provenance().Position && c.Trouble == "" {
				entry.Trouble = fmt.Sprintf("it never opened, and knows no more than %s", reach)
			}
		}
		described.Candidates = append(described.Candidates, entry)
	}
	if report.Image != nil {
		r, _ := report.Image.Cluster().Recovery()
		described.Recovery = &recoveryOutcome{
			ID: r.ID, Source: r.Source, Image: summarizeImage(report.Image), LeaderEpoch: r.LeaderEpoch, BrokerEpoch: r.BrokerEpoch,
			ProducerID: r.ProducerID, Awaited: r.Awaited.Slice(), Silent: report.Silent, KeptIn: report.KeptIn,
			UnknownTopics: append([]string{}, report.Unknown...), DroppedSecrets: append([]string{}, report.DroppedSecrets...),
			fromBackup: report.Chosen.IsBackup(), alsoBroker: report.AlsoBroker,
		}
	}
	return described
}

func (r recoveryReport) print(command *cobra.Command, request recovery.Request) error {
	t := table.New(command.OutOrStdout(), "SOURCE", "KIND", "NODE", "POSITION", "TIME", "FINGERPRINT", "NOTE")
	for _, c := range r.Candidates {
		note := c.Trouble
		if c.Chosen {
			note = strings.TrimSuffix("chosen; "+note, "; ")
		}
		if c.Image == nil {
			t.Row(c.Source, c.Kind, c.Node, "", "", "", note)
		} else {
			t.Row(c.Source, c.Kind, c.Node, c.Image.position(), c.Image.Time.Format(time.RFC3339), c.Image.Fingerprint, note)
		}
	}
	if r.Recovery == nil {
		return t.Flush()
	}
	return flushWithNotes(t, r.Recovery.notes(request))
}

func (o *recoveryOutcome) notes(request recovery.Request) (notes []string) {
	add := func(needed bool, format string, args ...any) {
		if needed {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	verb := "Recovered"
	if request.DryRun {
		verb = "Would recover"
	}
	add(true, "%s %s and %s as generation %d, from %s.",
		verb, count(o.Image.Topics, "topic"), count(o.Image.Partitions, "partition"), o.Image.Generation, o.Source)
	add(true, "Leader epochs go on from %d, broker epochs from %d and producer ids from %d, with a margin of %d for what was not seen.",
		o.LeaderEpoch, o.BrokerEpoch, o.ProducerID, request.Margin)
	add(len(o.UnknownTopics) > 0, "Later candidates have topics or partitions that this one lacks. Their logs will be kept in strays/: %s.",
		table.Text(o.UnknownTopics))
	add(len(o.DroppedSecrets) > 0, "These secrets are dropped: %s.", strings.Join(o.DroppedSecrets, ", "))
	add(len(o.Awaited) > 0, "The cluster opens when these brokers have rejoined: %s. Each partition then elects its best log.", table.Text(o.Awaited))
	add(len(o.Silent) > 0, "These did not answer: %s. Their metadata may be later, so name any of their directories that you have.", table.Text(o.Silent))
	add(o.fromBackup, "Unless a broker still has later metadata, the backup's retention settings apply, and delete what they do not keep. "+
		`Correct any that have changed since, with "balsa topic alter" through a controller, before you start the brokers.`)
	add(len(o.Awaited) == 0, "This metadata knows no broker. If the controllers have founded a new cluster since the loss, "+
		"empty their directories, and recover from a broker or a backup.")
	add(o.alsoBroker, "Node %d has been only a broker. It must now run with both roles, or else --id is wrong.", request.NodeID)
	add(o.KeptIn != "", "The old Raft store is kept in %s.", o.KeptIn)
	add(request.DryRun, "This was a dry run, and nothing has changed.")
	add(!request.DryRun, "Now start controller %d, then any others with empty directories, and the brokers that are down. Recover no other controller.", request.NodeID)
	return notes
}
