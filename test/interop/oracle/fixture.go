package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The topics of the fixture.
const (
	orders = "orders"
	audit  = "audit.log"
	lonely = "lonely"
	pair   = "pair"
	// barrier is written to after each change, and no case names it.
	barrier = "barrier"
)

// fixture is placed by hand, so that leaders and replicas can be compared.
var fixture = map[string]kmsg.CreateTopicsRequestTopic{
	orders:  placed(orders, []int32{4, 5, 6}, []int32{5, 6, 4}, []int32{6, 4, 5}),
	audit:   configured(placed(audit, []int32{4}), "cleanup.policy", "compact", "retention.ms", "3600000"),
	lonely:  placed(lonely, []int32{6}),
	pair:    placed(pair, []int32{6, 5}, []int32{5, 6}),
	barrier: placed(barrier, []int32{4}),
}

// clusterDefaults is what the properties files make a cluster-wide setting.
var clusterDefaults = []string{"min.insync.replicas", "2"}

// idOf stands for a topic's id in a request. The real one takes its place on the way out.
func idOf(topic string) (id [16]byte) {
	copy(id[:], "id of "+topic+"................")
	return id
}

// state returns everything that a case may change, apart from placement, and notes the fixture's ids.
func (r *replayer) state() Answer {
	state := Answer{}
	request := describeConfigs(resource{brokerResource, ""}, resource{brokerResource, "4"})
	request.Resources = append(request.Resources, describeConfigs(groupConfig).Resources...)
	for _, topic := range mustAsk[*kmsg.MetadataResponse](r, kmsg.NewPtrMetadataRequest()).Topics {
		name := *topic.Topic
		if name == barrier {
			continue
		}
		var factors []int
		for _, p := range topic.Partitions {
			factors = append(factors, len(p.Replicas))
		}
		state[resource{topicResource, name}.path()] = fmt.Sprintf("%d partitions of %v replicas", len(factors), slices.Compact(factors))
		request.Resources = append(request.Resources, describeConfigs(resource{topicResource, name}).Resources...)
	}
	for _, described := range mustAsk[*kmsg.DescribeConfigsResponse](r, request).Resources {
		of := resource{described.ResourceType, described.ResourceName}
		for _, config := range described.Configs {
			if config.Source == of.ownSource() {
				state[of.path()+"."+config.Name] = "(secret)"
				if config.Value != nil {
					state[of.path()+"."+config.Name] = *config.Value
				}
			}
		}
	}
	state.add("", r.securityState())
	for _, feature := range mustAsk[*kmsg.ApiVersionsResponse](r, apiVersions()).FinalizedFeatures {
		state["[feature "+feature.Name+"]"] = fmt.Sprint(feature.MaxVersionLevel)
	}
	return state
}

// restore undoes whatever makes a state differ from the fixture's.
func (r *replayer) restore(state Answer) {
	var remove []string
	var create []kmsg.CreateTopicsRequestTopic
	var alter []kmsg.AlterConfigsRequestResource
	changed := map[resource]bool{}
	restoreSecurity := sync.OnceFunc(r.restoreSecurity)
	for _, path := range differingPaths(r.pristine, state) {
		if strings.HasPrefix(path, securityPrefix) {
			restoreSecurity()
		} else {
			changed[resourceAt(path)] = true
		}
	}
	for of := range changed {
		topic, inFixture := fixture[of.name]
		switch {
		case of == resource{brokerResource, ""}:
			alter = append(alter, replacing(of, clusterDefaults...))
		case of.kind != topicResource:
			alter = append(alter, replacing(of))
		case inFixture && state[of.path()] == r.pristine[of.path()]:
			var pairs []string
			for _, config := range topic.Configs {
				pairs = append(pairs, config.Name, *config.Value)
			}
			alter = append(alter, replacing(of, pairs...))
		default:
			if _, exists := state[of.path()]; exists {
				remove = append(remove, of.name)
			}
			if inFixture {
				create = append(create, topic)
			}
		}
	}
	if len(alter) > 0 {
		mustAsk[kmsg.Response](r, alterConfigs(alter...))
	}
	if len(remove) > 0 {
		mustAsk[kmsg.Response](r, deleteTopics(remove...))
	}
	r.create(create)
	r.settle(broker)
	require.Equal(r.t, r.pristine, r.state(), "the fixture could not be put back")
}

func (r *replayer) create(topics []kmsg.CreateTopicsRequestTopic) {
	if len(topics) == 0 {
		return
	}
	for _, topic := range mustAsk[*kmsg.CreateTopicsResponse](r, createTopics(topics...)).Topics {
		require.Zero(r.t, topic.ErrorCode, "creating %s", topic.Topic)
		r.ids[topic.Topic] = topic.TopicID
		r.names[topic.TopicID] = topic.Topic
		r.logs.forget(topic.Topic)
	}
}

func (r *replayer) createFixture() {
	r.create(slices.Collect(maps.Values(fixture)))
	r.restoreSecurity()
	mustAsk[kmsg.Response](r, changeConfigs(thisLogger, set("root", "WARN")))
	r.settle(broker)
	r.pristine = r.state()
}

// resource is a thing that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	loggerResource = kmsg.ConfigResourceTypeBrokerLogger
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
)

func (r resource) path() string {
	switch r.kind {
	case topicResource:
		return "[topic " + r.name + "]"
	case groupResource:
		return "[group " + r.name + "]"
	}
	return "[broker " + r.name + "]"
}

// resourceAt finds the resource that a path of the state is about. No case may change a feature.
func resourceAt(path string) resource {
	inside, _, _ := strings.Cut(path[1:], "]")
	kind, name, _ := strings.Cut(inside, " ")
	switch kind {
	case "topic":
		return resource{topicResource, name}
	case "group":
		return resource{groupResource, name}
	}
	return resource{brokerResource, name}
}

func (r resource) ownSource() kmsg.ConfigSource {
	switch {
	case r.kind == topicResource:
		return kmsg.ConfigSourceDynamicTopicConfig
	case r.kind == groupResource:
		return kmsg.ConfigSourceGroupConfig
	case r.name == "":
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	}
	return kmsg.ConfigSourceDynamicBrokerConfig
}
