package kafka

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/proto/nodepb"
)

const maxTopicNameBytes = 249

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// noSuchTopic is the answer to a question about a topic that the image lacks.
func noSuchTopic(name string) *nodepb.Error {
	if len(name) > maxTopicNameBytes || name == "." || name == ".." || !topicName.MatchString(name) {
		return errTopicName
	}
	return errNoTopic
}

var (
	errNoTopic   = refusal(kerr.UnknownTopicOrPartition, "there is no such topic")
	errTopicName = refusal(kerr.InvalidTopicException,
		"a topic's name has 1 to %d letters, digits, dots, underscores and dashes, and is not . or ..", maxTopicNameBytes)
)

// internalTopic reports whether a topic is one in which coordinators keep their state.
func internalTopic(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
}
