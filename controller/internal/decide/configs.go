package decide

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Kafka's numbers for what a change does to a setting.
const (
	configSet = iota
	configDelete
	configAppend
	configSubtract
)

const (
	// maxConfigBytes is the longest string that Kafka's protocol can carry.
	maxConfigBytes = math.MaxInt16
	// These two bound the keys of the operator's own that a broker takes.
	maxSettings = 1000
	maxKeyBytes = 1000
)

// AlterConfigs changes settings. The changes to one resource are made together or not at all.
func (d *Decider) AlterConfigs(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	request := submitted.GetAlterConfigs()
	var (
		out      Outcome
		response = &nodepb.AlterConfigsResponse{}
		twice    = repeated(request.GetResources(), resourceOf)
	)
	for _, change := range request.GetResources() {
		result := &nodepb.ResourceResult{}
		response.Results = append(response.Results, result)
		if resource := resourceOf(change); twice[resource] {
			result.Error = Errorf(kerr.InvalidRequest, "the request names %s more than once", describe(resource))
			continue
		}
		var records []*metadatapb.Record
		records, result.Error = d.alterResource(img, change, request.GetReplace())
		out.Records = append(out.Records, records...)
	}

	var (
		changed   []string // without the values, which may be secret
		newMinISR []image.ConfigResource
	)
	for _, record := range out.Records {
		config := record.GetConfig()
		resource := resourceOf(config)
		changed = append(changed, fmt.Sprintf("%s of %s", config.GetKey(), describe(resource)))
		switch config.GetKey() {
		case minISRKey:
			newMinISR = append(newMinISR, resource)
		case uncleanElectionKey:
			out.Unfinished = true
		}
	}
	if len(newMinISR) > 0 {
		var c changes
		if !c.sweep(topicsUnder(img, newMinISR), d.MaxBytes, minISRChange(img, after(img, out.Records...))) {
			return d.TooLarge()
		}
		out.Records = append(out.Records, c.records...)
	}
	out.Cause = requestCause(submitted, "changed %s", some(changed))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_AlterConfigs{AlterConfigs: response}}
	return d.whole(out, request.GetValidateOnly())
}

// topicsUnder yields the topics that the settings of some resources apply to.
func topicsUnder(img *image.MetadataImage, resources []image.ConfigResource) iter.Seq[*image.TopicImage] {
	if slices.Contains(resources, image.ClusterResource()) {
		return allTopics(img)
	}
	var topics []*image.TopicImage
	for _, resource := range resources {
		if resource.Type == image.ResourceTopic {
			topics = append(topics, img.Topics().ByName(resource.Name))
		}
	}
	return slices.Values(topics)
}

func resourceOf[T interface {
	GetResourceType() int32
	GetResourceName() string
}](message T) image.ConfigResource {
	return image.ConfigResource{Type: image.ResourceType(message.GetResourceType()), Name: message.GetResourceName()}
}

func describe(resource image.ConfigResource) string {
	if resource == image.ClusterResource() {
		return "the cluster"
	}
	return resource.Type.String() + " " + plain(resource.Name, maxNameBytes)
}

func (d *Decider) alterResource(
	img *image.MetadataImage, request *nodepb.ResourceChange, replace bool,
) ([]*metadatapb.Record, *nodepb.Error) {
	resource := resourceOf(request)
	if err := checkResourceName(resource); err != nil {
		return nil, err
	}
	changes := request.GetChanges()
	twice := repeated(changes, (*nodepb.ConfigChange).GetKey)
	settings := map[string]string{} // as they will be
	for config := range img.Configs().Of(resource) {
		settings[config.Key] = config.Value
		if _, named := twice[config.Key]; replace && !named {
			changes = append(slices.Clip(changes), &nodepb.ConfigChange{Key: config.Key, Operation: configDelete})
		}
	}

	var records []*metadatapb.Record
	for _, change := range changes {
		if twice[change.GetKey()] {
			return nil, Errorf(kerr.InvalidRequest, "the request changes %s more than once", quoted(change.GetKey()))
		}
		record, err := d.alterKey(img, resource, change)
		if err != nil {
			return nil, err
		}
		if record == nil {
			continue
		}
		records, settings[change.GetKey()] = append(records, record), record.GetConfig().GetValue()
		if change.GetOperation() == configDelete {
			delete(settings, change.GetKey())
		}
	}
	if len(settings) > maxSettings {
		return nil, Errorf(kerr.PolicyViolation, "%s would have more than %d settings", describe(resource), maxSettings)
	}
	if resource.Type != image.ResourceTopic {
		return records, nil
	}
	if err := configdef.CheckTopic(settings); err != nil {
		return nil, Errorf(kerr.InvalidConfig, "%v", err)
	}
	if img.Topics().ByName(resource.Name) == nil {
		return nil, unknownTopic(resource.Name)
	}
	return records, nil
}

func checkResourceName(resource image.ConfigResource) *nodepb.Error {
	switch resource.Type {
	case image.ResourceTopic:
		if resource.Name == "" {
			return Errorf(kerr.InvalidRequest, "the topic's name is empty; defaults for all topics are settings of the cluster")
		}
		if err := topicname.Check(resource.Name); err != nil {
			return Errorf(kerr.InvalidTopicException, "%v", err)
		}
	case image.ResourceBroker:
		// A broker looks its settings up under its id as it prints it, so "01" would be lost.
		id, err := strconv.ParseUint(resource.Name, 10, 31)
		if resource.Name != "" && (err != nil || strconv.FormatUint(id, 10) != resource.Name) {
			return Errorf(kerr.InvalidRequest, "%s is not a broker id", quoted(resource.Name))
		}
	case image.ResourceGroup:
		if resource.Name == "" || len(resource.Name) > maxConfigBytes {
			return Errorf(kerr.InvalidRequest, "a group's id must have from 1 to %d bytes; defaults for all groups are settings of the brokers", maxConfigBytes)
		}
	default:
		return Errorf(kerr.InvalidRequest,
			"only topics, groups and brokers have settings, and not resources of type %s", resource.Type)
	}
	return nil
}

// alterKey returns the record for one change, or nil if that changes nothing.
func (d *Decider) alterKey(
	img *image.MetadataImage, resource image.ConfigResource, change *nodepb.ConfigChange,
) (*metadatapb.Record, *nodepb.Error) {
	key, value, operation := change.GetKey(), change.GetValue(), change.GetOperation()
	old, wasSet := img.Configs().Get(resource, key)
	def, _ := configdef.Lookup(resource.Type, key)
	oneBroker := resource.Type == image.ResourceBroker && resource != image.ClusterResource()
	switch {
	case operation < configSet || operation > configSubtract:
		return nil, Errorf(kerr.InvalidRequest, "the change of %s has the unknown operation %d", quoted(key), operation)
	case operation != configDelete && change.Value == nil:
		return nil, Errorf(kerr.InvalidRequest, "the change of %s has no value", quoted(key))
	case operation == configDelete && key == minISRKey && oneBroker:
		return nil, notForOneBroker(key)
	case operation == configDelete && !wasSet:
		return nil, nil
	case operation == configDelete && key == minISRKey && resource == image.ClusterResource():
		// Each node that has one in its own settings would bring it back at its next start.
		return nil, Errorf(kerr.InvalidConfig, "the cluster's %s cannot be deleted, only changed", key)
	case operation == configDelete:
		return &metadatapb.Record{Kind: &metadatapb.Record_Config{Config: &metadatapb.Config{
			ResourceType: int32(resource.Type), ResourceName: resource.Name, Key: key,
		}}}, nil
	case operation != configSet && def.Type != configdef.List:
		return nil, Errorf(kerr.InvalidConfig, "%s is not a list, so it cannot be appended to or subtracted from", quoted(key))
	case operation != configSet:
		list := old.Value
		if !wasSet && def.Default != nil {
			list = *def.Default
		}
		value = editList(list, value, operation == configAppend)
	}
	config, err := d.newConfig(resource, key, value)
	switch {
	case err != nil:
		return nil, err
	case oneBroker && def.GuidesController():
		return nil, notForOneBroker(key)
	case wasSet && config == old:
		return nil, nil
	}
	return config.Record(), nil
}

func notForOneBroker(key string) *nodepb.Error {
	return Errorf(kerr.InvalidConfig, "one broker cannot have a %s of its own: set it for the whole cluster, or for a topic", key)
}

// badSetting is Kafka's code for a key or a value that a resource does not take.
func badSetting(resource image.ConfigResource) *kerr.Error {
	if resource.Type == image.ResourceBroker {
		return kerr.InvalidRequest
	}
	return kerr.InvalidConfig
}

// editList adds items to a comma-separated list that lacks them, or takes them out.
func editList(list, items string, add bool) string {
	split := func(text string) []string {
		parts := strings.Split(text, ",")
		for i, part := range parts {
			parts[i] = strings.TrimSpace(part)
		}
		return parts
	}
	var all []string
	if list != "" {
		all = split(list)
	}
	skip := map[string]bool{}
	if add {
		all = append(all, split(items)...)
	} else {
		for _, item := range split(items) {
			skip[item] = true
		}
	}
	var kept []string
	for _, item := range all {
		if !skip[item] {
			kept = append(kept, item)
			skip[item] = true
		}
	}
	return strings.Join(kept, ",")
}

// newConfig checks a value, and returns the setting as it is stored.
func (d *Decider) newConfig(resource image.ConfigResource, key, value string) (image.Config, *nodepb.Error) {
	config := image.Config{Resource: resource, Key: key, Value: strings.TrimSpace(value)}
	if len(value) > maxConfigBytes || !utf8.ValidString(value) {
		return config, Errorf(kerr.InvalidConfig,
			"the value of %s is not UTF-8 text of at most %d bytes", quoted(key), maxConfigBytes)
	}
	if len(key) > maxKeyBytes {
		return config, Errorf(badSetting(resource), "the key %s has more than %d bytes", quoted(key), maxKeyBytes)
	}
	if err := configdef.Check(resource, key, value); err != nil {
		return config, Errorf(badSetting(resource), "%v", err)
	}
	if def, known := configdef.Lookup(resource.Type, key); def.Secret || !known {
		config.SecretID = d.NewID()
	}
	return config, nil
}
