package datadir

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	kafkaIdentityName = "meta.properties"
	// voterMark opens the one such file that is not Kafka's own.
	voterMark = "# Written by balsa"
)

// ShowVoter leaves a waiting controller's directory id where "kafka-metadata-quorum add-controller" reads it.
func (s *Set) ShowVoter(directory metadatapb.UUID) error {
	return disk.WriteFile(filepath.Join(s.dirs[0].path, kafkaIdentityName), func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "%s for Kafka's tools, while this controller waits to be added.\nversion=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n",
			voterMark, s.cluster.ID, s.nodeID, directory)
		return err
	})
}

// HideVoter undoes ShowVoter, so that Kafka itself cannot take the directory for one of its own.
func (s *Set) HideVoter() error {
	if path := filepath.Join(s.dirs[0].path, kafkaIdentityName); showsVoter(path) {
		return os.Remove(path)
	}
	return nil
}

func showsVoter(path string) bool {
	content, err := readFile(path)
	return err == nil && bytes.HasPrefix(content, []byte(voterMark))
}
