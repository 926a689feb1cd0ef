package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
)

// noSuchTopic is the answer to a question about a topic that the image lacks.
func noSuchTopic(name string) *nodepb.Error {
	if err := topicname.Check(name); err != nil {
		return refusal(kerr.InvalidTopicException, "%v", err)
	}
	return errNoTopic
}

var errNoTopic = refusal(kerr.UnknownTopicOrPartition, "there is no such topic")
