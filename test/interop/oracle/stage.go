package oracle

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These stand, in the requests and the answers of a scene, for ids that differ between cases or between servers.
const (
	theGroup       = "group"
	theTransaction = "txn"
	unknown        = "unknown"
	// Members whose ids the server makes are numbered as they appear.
	member1, member2 = "member 1", "member 2"
	theProducer      = 0x7e57_0000_7e57
)

// elsewhere is an id that broker 5 coordinates.
const (
	elsewhere          = "elsewhere-1"
	elsewherePartition = 2
)

// stage is what a replayer knows of the scene in hand.
type stage struct {
	// pictures has how each scene ends, and is nil while there are no internal topics.
	pictures map[*scene]Answer
	picture  Answer
	// untouched is the scene, until a step may have changed it.
	untouched *scene

	played int
	// real has the ids by what stands for them, and standIns the reverse.
	real, standIns map[string]string
	members        int
	producer       int64
	parked         []chan reply
}

// suffix spells a number with two pairs of letters that have one hash in Java, so that it moves no id to another partition.
func suffix(n int) string {
	return "-" + strings.NewReplacer("0", "Aa", "1", "BB").Replace(fmt.Sprintf("%016b", n))
}

var (
	ofAnotherCase = regexp.MustCompile(`-(Aa|BB){16}$`)
	madeByServer  = regexp.MustCompile(`[\w-]{22}$`)
)

func (s *stage) clear() {
	*s = stage{pictures: s.pictures, played: s.played + 1, real: map[string]string{}, standIns: map[string]string{}, producer: theProducer}
	for _, name := range []string{theGroup, theTransaction, unknown} {
		s.learn(name, name+suffix(s.played))
	}
}

func (s *stage) learn(standIn, id string) { s.real[standIn], s.standIns[id] = id, standIn }

// fill returns a step's body with the real ids.
func (s *stage) fill(step Step) []byte {
	body, encode := step.body, kbin.AppendString
	if step.Request.IsFlexible() {
		encode = kbin.AppendCompactString
	}
	if request, ok := step.Request.(*kmsg.ProduceRequest); ok {
		for _, topic := range request.Topics {
			for _, p := range topic.Partitions {
				if d := (draft{}); d.ReadFrom(p.Records) == nil && d.ProducerID == theProducer {
					body = bytes.Replace(body, p.Records, d.by(s.producer, d.ProducerEpoch, d.FirstSequence).sealed(), 1)
				}
			}
		}
	}
	for standIn, id := range s.real {
		body = bytes.ReplaceAll(body, encode(nil, standIn), encode(nil, id))
	}
	return bytes.ReplaceAll(body, kbin.AppendInt64(nil, theProducer), kbin.AppendInt64(nil, s.producer))
}

// disguise is the reverse of fill. It also drops what belongs to other cases, and sorts sets.
func (s *stage) disguise(response kmsg.Response) {
	if init, ok := response.(*kmsg.InitProducerIDResponse); ok && init.ErrorCode == 0 && s.producer == theProducer {
		s.producer = init.ProducerID
	}
	s.disguiseField("", reflect.ValueOf(response))
	switch response := response.(type) {
	case *kmsg.ListGroupsResponse:
		response.Groups = append([]kmsg.ListGroupsResponseGroup{}, slices.DeleteFunc(response.Groups,
			func(g kmsg.ListGroupsResponseGroup) bool { return ofAnotherCase.MatchString(g.Group) })...)
	case *kmsg.ListTransactionsResponse:
		response.TransactionStates = append([]kmsg.ListTransactionsResponseTransactionState{}, slices.DeleteFunc(response.TransactionStates,
			func(t kmsg.ListTransactionsResponseTransactionState) bool {
				return ofAnotherCase.MatchString(t.TransactionalID)
			})...)
	}
}

func (s *stage) disguiseField(name string, v reflect.Value) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		s.disguiseField(name, v.Elem())
	case v.Kind() == reflect.Struct && v.Type() != tagsType:
		for i := range v.NumField() {
			s.disguiseField(v.Type().Field(i).Name, v.Field(i))
		}
	case v.Type() == reflect.TypeFor[[]int32]():
		slices.Sort(v.Interface().([]int32))
	case v.Kind() == reflect.Slice && v.Type() != bytesType:
		for i := range v.Len() {
			s.disguiseField(name, v.Index(i))
		}
		if texts, ok := v.Interface().([]string); ok {
			slices.Sort(texts)
		}
	case v.Kind() == reflect.String:
		if id := v.String(); (name == "MemberID" || name == "LeaderID") && s.standIns[id] == "" && madeByServer.MatchString(id) {
			s.members++
			s.learn(fmt.Sprint("member ", s.members), id)
		}
		if standIn, known := s.standIns[v.String()]; known {
			v.SetString(standIn)
		}
	case name == "ProducerID" && v.Int() == s.producer:
		v.SetInt(theProducer)
	case name == "ProducerID" && v.Int() > 1 && v.Int() < producerA: // one that the server gave out for another id
		v.SetInt(theProducer + 1)
	}
}

func (s *stage) disguiseBatches(answer Answer) {
	for path, value := range answer {
		if rest, mine := strings.CutPrefix(value, fmt.Sprint(s.producer, " ")); mine && strings.HasSuffix(path, "].Producer") {
			answer[path] = "the producer " + rest
		}
	}
}
