// Package topicname is Kafka's rule for the name of a topic.
package topicname

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxBytes = 249
	legal    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
)

// Check says what is wrong with a name, if anything. A name that passes is safe in a path.
func Check(name string) error {
	switch {
	case name == "" || len(name) > maxBytes:
		return fmt.Errorf("a topic name has 1 to %d characters, and this one has %d", maxBytes, len(name))
	case name == "." || name == "..":
		return fmt.Errorf("a topic cannot be named %q", name)
	case strings.Trim(name, legal) != "":
		return errors.New("a topic name may have only ASCII letters, digits, '.', '_' and '-'")
	}
	return nil
}
