package oracle

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Answer is a response as paths and their values, such as Topics[orders].ErrorCode and 0. What the
// request changed is under paths that begin with "effect".
type Answer map[string]string

const (
	// connectionPath is "closed" if the server closed the connection, and otherwise "open".
	connectionPath = "connection"
	effectPrefix   = "effect"
	// absent is the value of a path that an answer lacks.
	absent = "(absent)"
)

func (a Answer) at(path string) string {
	if value, found := a[path]; found {
		return value
	}
	return absent
}

func (a Answer) closed() bool { return a[connectionPath] == "closed" }

// has reports whether any path and its value pass a test.
func (a Answer) has(test func(path, value string) bool) bool {
	for path, value := range a {
		if test(path, value) {
			return true
		}
	}
	return false
}

func (a Answer) hasEffect() bool {
	return a.has(func(path, _ string) bool { return strings.HasPrefix(path, effectPrefix) })
}

func (a Answer) hasCode(code string) bool {
	return a.has(func(path, value string) bool { return strings.HasSuffix(path, "ErrorCode") && value == code })
}

func isFailure(path, value string) bool { return strings.HasSuffix(path, "ErrorCode") && value != "0" }

// leftOut names the fields that no two clusters need agree on, alone or after the name of their type.
var leftOut = []string{
	"Version",
	"ErrorMessage", "Documentation", // prose
	"ReplicaDirectoryID",                          // ids
	"LastFetchTimestamp", "LastCaughtUpTimestamp", // times
	"FinalizedFeaturesEpoch", "DescribeQuorumResponseTopicPartition.HighWatermark", "LogEndOffset", // quorum offsets
	"DescribeQuorumResponseTopicPartition.LeaderEpoch",
}

// identities name the fields by which an element of an array is known.
var identities = []string{
	"ResourceType", "Type", "ResourceName", "Topic", "Name", "Feature", "Partition", "NodeID", "ReplicaID", "ApiKey",
	"ProducerID", "RelativeOffset", "Group", "MemberID", "TransactionalID", "Key",
}

// ordered names the arrays of structures whose order means something. Kafka gives the others in the
// order of a hash table.
var ordered = []string{
	"ConfigSynonyms", "DescribeTopicPartitionsResponse.Topics", "DescribeTopicPartitionsResponseTopic.Partitions",
}

// flattener turns responses into answers.
type flattener struct {
	// names holds the topics of the fixture by their ids.
	names map[[16]byte]string
}

func (f flattener) answer(response kmsg.Response) Answer {
	answer := Answer{connectionPath: "open"}
	for path, value := range f.fields(reflect.ValueOf(response).Elem()) {
		answer[path[1:]] = value
	}
	return answer
}

// fields flattens a structure. Its paths begin with a dot.
func (f flattener) fields(v reflect.Value) Answer {
	out := Answer{}
	for i := range v.NumField() {
		name, value := v.Type().Field(i).Name, v.Field(i)
		listed := func(names []string) bool {
			return slices.Contains(names, name) || slices.Contains(names, v.Type().Name()+"."+name)
		}
		switch {
		case listed(leftOut):
		case listed([]string{"ControllerID", "DescribeQuorumResponseTopicPartition.LeaderID"}):
			out["."+name] = roleOf(value.Int())
		case listed([]string{"ISR", "EligibleLeaderReplicas"}) && !value.IsNil(): // in the order in which they came
			out["."+name] = fmt.Sprint(slices.Sorted(slices.Values(value.Interface().([]int32))))
		case listed([]string{"Timestamp", "LogAppendTime", "LastTimestamp", "StartTimestamp"}):
			out["."+name] = timeText(value.Int())
		case listed([]string{"IssueTimestamp", "ExpiryTimestamp", "MaxTimestamp"}) && value.Int() > 0:
			out["."+name] = fmt.Sprint("in ", time.Until(time.UnixMilli(value.Int())).Round(time.Hour))
		case listed([]string{"TokenID", "HMAC"}):
			out["."+name] = fmt.Sprint(value.Len(), " bytes")
		case listed([]string{"InitProducerIDResponse.ProducerID"}) && value.Int() >= 0, listed([]string{"TotalBytes", "UsableBytes"}) && value.Int() > 0:
			out["."+name] = "some"
		case name == "Dir" && filepath.IsAbs(value.String()): // each cluster has a folder of its own
			out["."+name] = filepath.Join("/...", filepath.Base(filepath.Dir(value.String())), filepath.Base(value.String()))
		case name == "RecordBatches" && !value.IsNil():
			out.add("."+name, describeBatches(value.Bytes(), 0))
		case value.Type() == tagsType:
			if tags := value.Interface().(kmsg.Tags); tags.Len() > 0 {
				out["."+name] = fmt.Sprint(tags.Len())
			}
		case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct && value.Len() > 0:
			f.elements(out, "."+name, value, listed(ordered))
		case value.Type() == reflect.TypeFor[kmsg.Assignment]():
			out.add("."+name, f.fields(value))
		case value.Kind() == reflect.Pointer && !value.IsNil() && value.Elem().Kind() == reflect.Struct:
			out.add("."+name, f.fields(value.Elem()))
		default:
			out["."+name] = f.text(value)
		}
	}
	return out
}

func (a Answer) add(prefix string, inner Answer) {
	for path, value := range inner {
		a[prefix+path] = value
	}
}

func (f flattener) elements(out Answer, path string, array reflect.Value, inOrder bool) {
	byIdentity := map[string][]Answer{}
	for i := range array.Len() {
		element := f.fields(array.Index(i))
		var parts []string
		for _, name := range identities {
			if value, found := element["."+name]; found {
				parts = append(parts, brief(value))
			}
		}
		identity := strings.Join(parts, " ")
		if inOrder {
			identity = fmt.Sprint(i)
		}
		byIdentity[identity] = append(byIdentity[identity], element)
	}
	for identity, namesakes := range byIdentity {
		slices.SortFunc(namesakes, func(a, b Answer) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for i, element := range namesakes {
			out.add(path+"["+identity+strings.Repeat("'", i)+"]", element)
		}
	}
}

func (f flattener) text(v reflect.Value) string {
	switch {
	case (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil():
		return "null"
	case v.Kind() == reflect.Pointer:
		return f.text(v.Elem())
	case v.Kind() == reflect.String:
		quoted := fmt.Sprintf("%q", v.String())
		if bare := quoted[1 : len(quoted)-1]; bare != "" && bare != "null" {
			return bare
		}
		return quoted
	case v.CanInt():
		return fmt.Sprint(v.Int())
	case v.Kind() == reflect.Array && !v.IsZero():
		if name, known := f.names[v.Interface().([16]byte)]; known {
			return "the id of " + name
		}
		return "an id"
	case v.Kind() == reflect.Array:
		return "no id"
	}
	return fmt.Sprint(v.Interface())
}

// roleOf stands in for the id of a node that was picked by an election or by chance.
func roleOf(id int64) string {
	switch {
	case 1 <= id && id <= 3:
		return "a controller"
	case 4 <= id && id <= 6:
		return "a broker"
	}
	return fmt.Sprint(id)
}

// differingPaths lists, in order, where two answers disagree.
func differingPaths(a, b Answer) (paths []string) {
	both := maps.Clone(a)
	maps.Copy(both, b)
	for path := range both {
		if a.at(path) != b.at(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}
