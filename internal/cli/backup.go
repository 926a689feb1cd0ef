package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/recovery"
)

// imageSummary tells one copy of the metadata from another.
type imageSummary struct {
	Generation  uint32    `json:"generation"`
	Offset      int64     `json:"offset"`
	Time        time.Time `json:"time"`
	Fingerprint string    `json:"fingerprint"`
	Topics      int       `json:"topics"`
	Partitions  int       `json:"partitions"`
}

func summarizeImage(img *image.MetadataImage) imageSummary {
	p := img.Provenance()
	return imageSummary{p.Position.Generation, p.Position.Offset, p.Time, img.Fingerprint().String(), img.Topics().Len(), img.Topics().PartitionCount()}
}

func (s imageSummary) position() string { return fmt.Sprintf("%d:%d", s.Generation, s.Offset) }

func quorumBackupCommand(f *remoteFlags) *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the cluster's metadata to a file",
		Long: `Write one node's metadata to a file, whole or not at all. It holds no records of any topic.

Any controller or broker will do, over the network (--bootstrap) or from its directory (--dir), where it may be running.
Secrets never leave a running node, so metadata that has any needs --dir. The file then holds them, unencrypted.

"balsa quorum recover" restores the file, and "balsa image --dir FILE" shows it.`,
		Example: `  balsa quorum backup monday.backup
  balsa quorum backup monday.backup --dir data/1`,
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var view inspect.View
			switch flags := command.Flags(); {
			case args[0] == "" || args[0] == "-":
				return usageError(command, errors.New("a backup needs the name of a file"))
			case flags.Changed("dir") && (flags.Changed("bootstrap") || dir == ""):
				return usageError(command, errors.New("give either --bootstrap or a directory with --dir"))
			case dir != "":
				view, err = inspect.FromDir(dir)
			default:
				view, err = firstThatAnswers(command.Context(), f, inspect.FromNode)
			}
			if err == nil {
				err = recovery.Backup(args[0], view)
			}
			if err != nil {
				return err
			}
			s := summarizeImage(view.Image)
			if f.json {
				return printJSON(command.OutOrStdout(), map[string]any{"file": args[0], "node": view.NodeID, "image": s})
			}
			return say(command, "Wrote %s: %s and %s, as node %d had them at %s (last change %s, fingerprint %s).", args[0],
				count(s.Topics, "topic"), count(s.Partitions, "partition"), view.NodeID, s.position(), s.Time.Format(time.RFC3339), s.Fingerprint)
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "read this node's data `DIRECTORY`, and not a running node")
	return command
}
