package kafka

import (
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
)

var apiVersionsAPI = api{
	key: kmsg.ApiVersions, minVersion: 0, maxVersion: 5, answer: typed(apiVersions),
	layout: structure(
		since(3, stringField), since(3, stringField), // the client's software and its version
		since(5, nullableStringField), since(5, int32Field), // the cluster and node that it expects
	),
}

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func apiVersions(_ context.Context, c *call, request *kmsg.ApiVersionsRequest, response *kmsg.ApiVersionsResponse) error {
	img := c.service.Image()
	if refused := c.checkClient(request, img.Cluster().Identity().ID); refused != nil {
		response.ErrorCode = refused.Code
		return nil
	}
	for _, api := range c.apis {
		response.ApiKeys = append(response.ApiKeys, api.advertised())
	}

	supported := func(name string, least, most int32) {
		response.SupportedFeatures = append(response.SupportedFeatures,
			kmsg.ApiVersionsResponseSupportedFeature{Name: name, MinVersion: int16(least), MaxVersion: int16(most)})
	}
	finalized := func(f image.Feature) {
		response.FinalizedFeatures = append(response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{
			Name: f.Name, MinVersionLevel: int16(f.Level), MaxVersionLevel: int16(f.Level),
		})
	}
	for _, feature := range image.SupportedFeatures() {
		supported(feature.Name, feature.Min, feature.Max)
	}
	for feature := range img.Features().All() {
		finalized(feature)
	}
	for _, feature := range kafkaFeatures {
		supported(feature.Name, feature.Level, feature.Level)
		finalized(feature)
	}
	response.FinalizedFeaturesEpoch = img.Provenance().Position.Offset
	return nil
}

// checkClient checks what a client says of itself, and of the broker that it takes this one for.
func (c *call) checkClient(request *kmsg.ApiVersionsRequest, clusterID string) *kerr.Error {
	switch {
	case request.Version < 3:
		return nil
	case !softwareName.MatchString(request.ClientSoftwareName) || !softwareName.MatchString(request.ClientSoftwareVersion),
		(request.ClusterID == nil) != (request.NodeID == -1):
		return kerr.InvalidRequest
	case request.ClusterID != nil && !c.onController && (*request.ClusterID != clusterID || request.NodeID != c.node.ID):
		return kerr.RebootstrapRequired
	}
	return nil
}

// versionNotServed tells a client, in the oldest form, which versions of ApiVersions it may try.
func versionNotServed(apiVersions api) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = kerr.UnsupportedVersion.Code
	response.ApiKeys = append(response.ApiKeys, apiVersions.advertised())
	return response
}

func (a api) advertised() kmsg.ApiVersionsResponseApiKey {
	if a.claimsAll {
		a.minVersion = 0
	}
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.minVersion, MaxVersion: a.maxVersion}
}
