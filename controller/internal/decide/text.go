package decide

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Causes and errors quote what users sent, so each part of them has a bound.
const (
	maxLineBytes      = 1024
	maxNameBytes      = 256
	maxRequestIDBytes = 64
	namesInSummary    = 3

	// MaxCauseBytes bounds an encoded cause.
	MaxCauseBytes = maxLineBytes + 3*maxNameBytes + maxRequestIDBytes + 128
)

// Errorf makes a refusal with one of Kafka's codes.
func Errorf(code *kerr.Error, format string, args ...any) *nodepb.Error {
	return &nodepb.Error{Code: int32(code.Code), Message: plain(fmt.Sprintf(format, args...), maxLineBytes)}
}

// nodeCause describes an event that concerns a node.
func nodeCause(kind metadatapb.CauseKind, node int32, format string, args ...any) *metadatapb.Cause {
	return &metadatapb.Cause{Kind: kind, NodeId: &node, Summary: plain(fmt.Sprintf(format, args...), maxLineBytes)}
}

// requestCause describes what a client's request did, and who sent it.
func requestCause(request *nodepb.SubmitRequest, format string, args ...any) *metadatapb.Cause {
	cause := nodeCause(metadatapb.CauseKind_CAUSE_KIND_REQUEST, request.GetNodeId(), format, args...)
	id := request.GetRequestId()
	cause.RequestId = id[:min(len(id), maxRequestIDBytes)]
	if caller := request.GetCaller(); caller != nil {
		cause.Caller = &metadatapb.Caller{
			Principal: plain(caller.GetPrincipal(), maxNameBytes),
			Address:   plain(caller.GetAddress(), maxNameBytes),
			ClientId:  plain(caller.GetClientId(), maxNameBytes),
		}
	}
	return cause
}

// plain makes text one printable line of valid UTF-8, at most limit bytes long.
func plain(text string, limit int) string {
	const ellipsis = "..."
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text[:min(len(text), limit+1)])
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// quoted shows a name that has not been checked, and may be of any length.
func quoted(name string) string { return `"` + plain(name, maxNameBytes) + `"` }

// some lists the first few names, as in "a, b, c and 7 more".
func some(names []string) string {
	if len(names) <= namesInSummary {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesInSummary], ", "), len(names)-namesInSummary)
}

// named is [some] after a noun, as in "topic a" and "topics a, b".
func named(noun string, names []string) string {
	if len(names) != 1 {
		noun += "s"
	}
	return noun + " " + some(names)
}
