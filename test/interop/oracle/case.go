// Package oracle puts the same requests to Apache Kafka and to balsa, and compares what they answer
// and what they change.
//
// Both run from the same six properties files, one after the other. Every [Case] begins on the
// topics of fixture.go, and if it is about records on those of logs.go too. They are put back after it.
// A case about groups or transactions also begins in a [scene], under ids that no other case has.
//
// To cover another API, add an [api] to the list in cases.go. Its seeds are good requests, from which
// generate.go derives bad ones; what that cannot find goes into its list. Whatever then differs is a
// bug, or a row of differences.go.
package oracle

import (
	"fmt"
	"reflect"
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Case is some steps that belong together. Most have one.
type Case struct {
	Name  string
	Steps []Step
	// hasRecords adds the topics of logs.go to the fixture.
	hasRecords bool
}

func (c Case) onlyAppends() bool {
	return len(c.Steps) == 1 && c.Steps[0].Request != nil && (c.Steps[0].key() == kmsg.Produce || c.scene() != nil)
}

func (c Case) scene() *scene { return c.Steps[0].scene }

// Step is one request, or else the stop or start of a broker.
type Step struct {
	Request kmsg.Request
	// body is the request on the wire, which may be one that kmsg would not write.
	body []byte
	to   target
	// seed names the case from which this one was derived, if any.
	seed string
	// scene is set for a request to a coordinator.
	scene *scene
	// A step that parks leaves its request waiting, and one that collects has the answer to the oldest of those.
	parks, collects bool

	stop, start int32
}

// target is where a request goes.
type target int

const (
	broker  target = iota // 4
	outside               // the listener of broker 4 that broker 6 lacks
	activeController
	standbyController
	// These are users of the listener SECURED of broker 4. Only the last has every right.
	nobody
	viewer
	worker
	admin
)

func (t target) String() string {
	return [...]string{
		"a broker", "the listener OUTSIDE", "the active controller", "a standby controller",
		"a broker, as nobody", "a broker, as viewer", "a broker, as worker", "a broker, as admin",
	}[t]
}

func (t target) isController() bool { return t == activeController || t == standbyController }

// at is a step that sends a copy of a request at one version.
func at(version int16, request kmsg.Request) Step {
	var in *scene
	if s, ok := request.(staged); ok {
		request, in = s.Request, s.scene
	}
	request = clone(reflect.ValueOf(request)).Interface().(kmsg.Request)
	request.SetVersion(version)
	return Step{Request: request, body: request.AppendTo(nil), scene: in}
}

func newest(request kmsg.Request) Step { return at(request.MaxVersion(), request) }

func (s Step) sentTo(to target) Step {
	s.to = to
	return s
}

func (s Step) key() kmsg.Key { return kmsg.Key(s.Request.Key()) }

// mayChangeLogs is true for a step after which the logs are looked at.
func (s Step) mayChangeLogs() bool {
	return s.Request != nil && (s.key() == kmsg.Produce || s.key() == kmsg.DeleteRecords)
}

var readOnly = regexp.MustCompile(`^(Describe|List|ApiVersions|Produce|Fetch|OffsetFor|OffsetFetch|ConsumerGroupDescribe|DeleteRecords)`)

// mayWrite is false for a step after which nobody looks for an effect on the metadata. One that it has
// all the same is put down to a later step.
func (s Step) mayWrite() bool {
	if request, ok := s.Request.(*kmsg.MetadataRequest); ok {
		return request.AllowAutoTopicCreation || request.Version < 4
	}
	if s.scene != nil {
		return false
	}
	return s.Request == nil || !readOnly.MatchString(s.key().Name())
}

func (s Step) String() string {
	if s.Request == nil {
		return "a broker's stop or start"
	}
	return fmt.Sprintf("%s v%d to %s", s.key().Name(), s.Request.GetVersion(), s.to)
}

// clone copies a request, or a part of one, so that the two share nothing that a case changes.
func clone(v reflect.Value) reflect.Value {
	out := reflect.New(v.Type()).Elem()
	out.Set(v)
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		out.Set(clone(v.Elem()).Addr())
	case v.Kind() == reflect.Slice && !v.IsNil() && v.Type() != bytesType:
		out.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			out.Index(i).Set(clone(v.Index(i)))
		}
	case v.Kind() == reflect.Struct && v.Type() != tagsType:
		for i := range v.NumField() {
			out.Field(i).Set(clone(v.Field(i)))
		}
	}
	return out
}

var tagsType, bytesType = reflect.TypeFor[kmsg.Tags](), reflect.TypeFor[[]byte]()
