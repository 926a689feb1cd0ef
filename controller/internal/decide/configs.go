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
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/proto/nodepb"
)

// Kafka's numbers for what a change does to a setting.
const (
	configSet = iota
	configDelete
	configAppend
	configSubtract
)

// maxConfigBytes is the longest string that Kafka's protocol can carry.
const maxConfigBytes = math.MaxInt16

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
		records, result.Error = d.alterResource(img, change)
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
		return img.Topics().All()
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
	img *image.MetadataImage, request *nodepb.ResourceChange,
) ([]*metadatapb.Record, *nodepb.Error) {
	resource := resourceOf(request)
	if err := checkResource(img, resource); err != nil {
		return nil, err
	}
	var records []*metadatapb.Record
	twice := repeated(request.GetChanges(), (*nodepb.ConfigChange).GetKey)
	for _, change := range request.GetChanges() {
		if twice[change.GetKey()] {
			return nil, Errorf(kerr.InvalidRequest, "the request changes %s more than once", quoted(change.GetKey()))
		}
		record, err := d.alterKey(img, resource, change)
		if err != nil {
			return nil, err
		}
		if record != nil {
			records = append(records, record)
		}
	}
	return records, nil
}

func checkResource(img *image.MetadataImage, resource image.ConfigResource) *nodepb.Error {
	switch resource.Type {
	case image.ResourceTopic:
		if img.Topics().ByName(resource.Name) == nil {
			return unknownTopic(resource.Name)
		}
	case image.ResourceBroker:
		// A broker looks its settings up under its id as it prints it, so "01" would be lost.
		id, err := strconv.ParseUint(resource.Name, 10, 31)
		if resource.Name != "" && (err != nil || strconv.FormatUint(id, 10) != resource.Name) {
			return Errorf(kerr.InvalidRequest, "%s is not a broker id", quoted(resource.Name))
		}
	default:
		return Errorf(kerr.InvalidRequest,
			"only topics and brokers have settings, and not resources of type %s", resource.Type)
	}
	return nil
}

// alterKey returns the record for one change, or nil if that changes nothing.
func (d *Decider) alterKey(
	img *image.MetadataImage, resource image.ConfigResource, change *nodepb.ConfigChange,
) (*metadatapb.Record, *nodepb.Error) {
	key, value, operation := change.GetKey(), change.GetValue(), change.GetOperation()
	old, wasSet := img.Configs().Get(resource, key)
	switch {
	case operation < configSet || operation > configSubtract:
		return nil, Errorf(kerr.InvalidRequest, "the change of %s has the unknown operation %d", quoted(key), operation)
	case operation == configDelete && !wasSet:
		return nil, nil
	case operation == configDelete:
		return &metadatapb.Record{Kind: &metadatapb.Record_Config{Config: &metadatapb.Config{
			ResourceType: int32(resource.Type), ResourceName: resource.Name, Key: key,
		}}}, nil
	case change.Value == nil:
		return nil, Errorf(kerr.InvalidRequest, "the change of %s has no value", quoted(key))
	case operation != configSet:
		def, _ := configdef.Lookup(resource.Type, key)
		if def.Type != configdef.List {
			return nil, Errorf(kerr.InvalidConfig,
				"%s is not a list, so it cannot be appended to or subtracted from", quoted(key))
		}
		list := old.Value
		if !wasSet && def.Default != nil {
			list = *def.Default
		}
		value = editList(list, value, operation == configAppend)
	}
	config, err := d.newConfig(resource, key, value)
	if err != nil || wasSet && config == old {
		return nil, err
	}
	return config.Record(), nil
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
	all, skip := split(list), map[string]bool{"": true}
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
	if err := configdef.Check(resource, key, value); err != nil {
		return config, Errorf(kerr.InvalidConfig, "%v", err)
	}
	if def, _ := configdef.Lookup(resource.Type, key); def.Secret {
		config.SecretID = d.NewID()
	}
	return config, nil
}
