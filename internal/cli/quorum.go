package cli

import (
	"errors"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
)

func quorumCommand() *cobra.Command {
	f := new(remoteFlags)
	const example = `  balsa quorum status
  balsa quorum add 7@localhost:9195
  balsa quorum remove 3`
	command := group(&cobra.Command{Use: "quorum", Short: "Look at the controllers' quorum, change it, back it up and recover it", Example: example}, &cobra.Command{
		Use:   "status",
		Short: "Show who leads the quorum, and how far each controller and broker has got",
		Example: `  balsa quorum status
  balsa quorum status --bootstrap localhost:9192 --json`,
		Args: arguments(0, 0),
		RunE: f.run(func(command *cobra.Command, r remote, _ []string) error {
			status, err := describeQuorum(command, r)
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(command.OutOrStdout(), status)
			}
			return printQuorum(command.OutOrStdout(), status)
		}),
	}, quorumAddCommand(f), quorumRemoveCommand(f), quorumReplaceCommand(f), quorumSetAddressCommand(f), quorumTransferCommand(f),
		quorumBackupCommand(f), quorumRecoverCommand(f), quorumGiveUpCommand(f))
	f.addTo(command)
	return command
}

func describeQuorum(command *cobra.Command, r remote) (report.Quorum, error) {
	cluster, err := ask[*kmsg.DescribeClusterResponse](command, r, kmsg.NewPtrDescribeClusterRequest())
	if err != nil {
		return report.Quorum{}, err
	}
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	response, err := ask[*kmsg.DescribeQuorumResponse](command, r, request)
	if err == nil {
		err = refusal(response.ErrorCode, response.ErrorMessage)
	}
	if err != nil {
		return report.Quorum{}, err
	}
	topic, _ := only(response.Topics) // without it, there is no partition either
	log, err := only(topic.Partitions)
	if err = errors.Join(err, refusal(log.ErrorCode, log.ErrorMessage)); err != nil {
		return report.Quorum{}, err
	}

	addresses := map[int32]string{}
	for _, b := range cluster.Brokers {
		addresses[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, n := range response.Nodes {
		if len(n.Listeners) > 0 {
			addresses[n.NodeID] = net.JoinHostPort(n.Listeners[0].Host, strconv.Itoa(int(n.Listeners[0].Port)))
		}
	}
	status := report.Quorum{ClusterID: cluster.ClusterID, Leader: log.LeaderID, LeaderEpoch: log.LeaderEpoch, HighWatermark: log.HighWatermark}
	for i, replica := range append(log.CurrentVoters, log.Observers...) {
		status.Add(replica.ReplicaID, i < len(log.CurrentVoters), addresses[replica.ReplicaID], replica.ReplicaDirectoryID,
			replica.LogEndOffset, replica.LastFetchTimestamp)
	}
	return status, nil
}

func printQuorum(w io.Writer, s report.Quorum) error {
	now, t := s.Now(), table.New(w)
	t.Row("Cluster", s.ClusterID)
	t.Row("Leader", s.Leader)
	t.Row("Epoch", s.LeaderEpoch)
	t.Row("High watermark", s.HighWatermark)
	t.Row()
	t.Row("NODE", "ROLE", "ADDRESS", "OFFSET", "LAG", "LAST HEARD", "DIRECTORY")
	for _, n := range s.Nodes {
		var offset, lag, heard any = "", "", "never"
		if n.Offset != nil {
			offset, lag = *n.Offset, *n.Lag
		}
		if n.LastContact != nil {
			heard = now.Sub(*n.LastContact).Round(100*time.Millisecond).String() + " ago"
		}
		t.Row(n.ID, n.Role, n.Address, offset, lag, heard, n.Directory)
	}
	return t.Flush()
}
