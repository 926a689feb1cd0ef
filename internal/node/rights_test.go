package node_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/spec"
)

// row is a request, and all that a caller needs for it.
type row struct {
	// request is in JSON. ORDERS stands for the id of that topic.
	request string
	needs   []right
	// shows is set for a request that leaves out, and does not refuse, what the caller may not see.
	shows string
	// login says that it is only for those who have logged in, and early that it is served before that.
	login, early bool
}

func on(resource acl.Resource, ops ...acl.Operation) (rights []right) {
	for _, op := range ops {
		rights = append(rights, right{op, resource})
	}
	return rights
}

func topic(op acl.Operation) []right   { return on(acl.Topic("orders"), op) }
func group(op acl.Operation) []right   { return on(acl.Group("billing"), op) }
func txn(op acl.Operation) []right     { return on(acl.TransactionalID("payments"), op) }
func cluster(op acl.Operation) []right { return on(acl.Cluster, op) }

const (
	byStructs  = `"Topics": [{"Topic": "orders", "TopicID": ORDERS, "Partitions": [{}]}]`
	byNumbers  = `"Topics": [{"Topic": "orders", "TopicID": ORDERS, "Partitions": [0]}]`
	ofBilling  = `"Group": "billing"`
	ofPayments = `"TransactionalID": "payments"`
	ofSettings = `"Resources": [{"ResourceType": "TOPIC", "ResourceName": "orders"}]`
	aRule      = `"ResourceType": "TOPIC", "ResourceName": "x", "ResourcePatternType": "LITERAL", "Principal": "User:x", "Host": "*", "Operation": "READ", "PermissionType": "ALLOW"`
	aVoter     = `"VoterID": 1, "VoterDirectoryID": ORDERS`
)

var kafkaRows = map[kmsg.Key]row{
	kmsg.Produce:                      {request: `"Acks": 1, "TransactionID": "payments", ` + byStructs, needs: slices.Concat(topic(acl.Write), txn(acl.Write))},
	kmsg.Fetch:                        {request: byStructs, needs: topic(acl.Read)},
	kmsg.ListOffsets:                  {request: byStructs, needs: topic(acl.Describe)},
	kmsg.Metadata:                     {needs: topic(acl.Describe), shows: "orders"},
	kmsg.OffsetCommit:                 {request: ofBilling + "," + byStructs, needs: slices.Concat(group(acl.Read), topic(acl.Read))},
	kmsg.OffsetFetch:                  {request: `"Groups": [{"MemberEpoch": -1, ` + ofBilling + "," + byNumbers + "}]", needs: slices.Concat(group(acl.Describe), topic(acl.Describe))},
	kmsg.FindCoordinator:              {request: `"CoordinatorKeys": ["billing"]`, needs: group(acl.Describe)},
	kmsg.JoinGroup:                    {request: ofBilling, needs: group(acl.Read)},
	kmsg.Heartbeat:                    {request: ofBilling, needs: group(acl.Read)},
	kmsg.LeaveGroup:                   {request: ofBilling, needs: group(acl.Read)},
	kmsg.SyncGroup:                    {request: ofBilling + `, "ProtocolType": "a", "Protocol": "b"`, needs: group(acl.Read)},
	kmsg.DescribeGroups:               {request: `"Groups": ["billing"]`, needs: group(acl.Describe)},
	kmsg.ListGroups:                   {needs: group(acl.Describe), shows: "billing"},
	kmsg.SASLHandshake:                {early: true},
	kmsg.ApiVersions:                  {request: `"ClientSoftwareName": "a", "ClientSoftwareVersion": "1"`, shows: "ApiKey\"", early: true},
	kmsg.CreateTopics:                 {request: `"Topics": [{"Topic": "orders"}]`, needs: topic(acl.Create)},
	kmsg.DeleteTopics:                 {request: `"Topics": [{"Topic": "gone"}]`, needs: on(acl.Topic("gone"), acl.Delete)},
	kmsg.DeleteRecords:                {request: byStructs, needs: topic(acl.Delete)},
	kmsg.InitProducerID:               {needs: cluster(acl.IdempotentWrite)},
	kmsg.OffsetForLeaderEpoch:         {request: byStructs, needs: topic(acl.Describe)},
	kmsg.AddPartitionsToTxn:           {request: `"Transactions": [{` + ofPayments + "," + byNumbers + "}]", needs: cluster(acl.ClusterAction)},
	kmsg.AddOffsetsToTxn:              {request: ofPayments + "," + ofBilling, needs: slices.Concat(txn(acl.Write), group(acl.Read))},
	kmsg.EndTxn:                       {request: ofPayments, needs: txn(acl.Write)},
	kmsg.WriteTxnMarkers:              {request: `"Markers": [{` + byNumbers + "}]", needs: cluster(acl.Alter)},
	kmsg.TxnOffsetCommit:              {request: ofPayments + "," + ofBilling + "," + byStructs, needs: slices.Concat(txn(acl.Write), group(acl.Read), topic(acl.Read))},
	kmsg.DescribeACLs:                 {request: aRule, needs: cluster(acl.Describe)},
	kmsg.CreateACLs:                   {request: `"Creations": [{` + aRule + "}]", needs: cluster(acl.Alter)},
	kmsg.DeleteACLs:                   {request: `"Filters": [{` + aRule + "}]", needs: cluster(acl.Alter)},
	kmsg.DescribeConfigs:              {request: ofSettings, needs: topic(acl.DescribeConfigs)},
	kmsg.AlterConfigs:                 {request: ofSettings, needs: topic(acl.AlterConfigs)},
	kmsg.DescribeLogDirs:              {needs: cluster(acl.Describe)},
	kmsg.SASLAuthenticate:             {},
	kmsg.CreatePartitions:             {request: `"Topics": [{"Topic": "orders"}]`, needs: topic(acl.Alter)},
	kmsg.CreateDelegationToken:        {request: `"OwnerPrincipalType": "User", "OwnerPrincipalName": "carol"`, needs: on(acl.Resource{Kind: acl.KindUser, Name: "User:carol"}, acl.CreateTokens)},
	kmsg.RenewDelegationToken:         {login: true},
	kmsg.ExpireDelegationToken:        {login: true},
	kmsg.DescribeDelegationToken:      {needs: on(acl.Resource{Kind: acl.KindUser, Name: "User:admin"}, acl.DescribeTokens), shows: "admin"},
	kmsg.DeleteGroups:                 {request: `"Groups": ["gone"]`, needs: on(acl.Group("gone"), acl.Delete)},
	kmsg.ElectLeaders:                 {needs: cluster(acl.Alter)},
	kmsg.IncrementalAlterConfigs:      {request: `"Resources": [{"ResourceType": "BROKER_LOGGER", "ResourceName": "1"}]`, needs: cluster(acl.AlterConfigs)},
	kmsg.AlterPartitionAssignments:    {needs: cluster(acl.Alter)},
	kmsg.ListPartitionReassignments:   {needs: cluster(acl.Describe)},
	kmsg.OffsetDelete:                 {request: ofBilling + `, "Topics": [{"Topic": "other", "Partitions": [{}]}]`, needs: slices.Concat(group(acl.Delete), on(acl.Topic("other"), acl.Read))},
	kmsg.DescribeClientQuotas:         {needs: cluster(acl.DescribeConfigs)},
	kmsg.AlterClientQuotas:            {request: `"Entries": [{"Entity": [{"Type": "user"}]}]`, needs: cluster(acl.AlterConfigs)},
	kmsg.DescribeUserSCRAMCredentials: {needs: cluster(acl.Describe)},
	kmsg.AlterUserSCRAMCredentials:    {request: `"Deletions": [{"Name": "x", "Mechanism": 1}]`, needs: cluster(acl.Alter)},
	kmsg.DescribeQuorum:               {request: `"Topics": [{"Topic": "__cluster_metadata", "Partitions": [{}]}]`, needs: cluster(acl.Describe)},
	kmsg.UpdateFeatures:               {needs: cluster(acl.Alter)},
	kmsg.DescribeCluster:              {},
	kmsg.DescribeProducers:            {request: byNumbers, needs: topic(acl.Read)},
	kmsg.UnregisterBroker:             {request: `"BrokerID": 9`, needs: cluster(acl.Alter)},
	kmsg.DescribeTransactions:         {request: `"TransactionalIDs": ["payments"]`, needs: txn(acl.Describe)},
	kmsg.ListTransactions:             {needs: txn(acl.Describe), shows: "payments"},
	kmsg.ConsumerGroupHeartbeat:       {request: ofBilling + `, "SubscribedTopicNames": ["orders"]`, needs: slices.Concat(group(acl.Read), topic(acl.Describe))},
	kmsg.ConsumerGroupDescribe:        {request: `"Groups": ["billing"]`, needs: group(acl.Describe)},
	kmsg.ListConfigResources:          {needs: cluster(acl.DescribeConfigs)},
	kmsg.DescribeTopicPartitions:      {needs: topic(acl.Describe), shows: "orders"},
	kmsg.AddRaftVoter:                 {request: aVoter, needs: cluster(acl.Alter)},
	kmsg.RemoveRaftVoter:              {request: aVoter, needs: cluster(acl.Alter)},
	kmsg.UnregisterController:         {request: `"ControllerID": 9`, needs: cluster(acl.Alter)},
}

var grpcRows = map[string]row{
	"AccessService/Login":                {early: true},
	"AccessService/CheckAccess":          {needs: cluster(acl.Describe)},
	"ImageService/GetImage":              {needs: on(acl.Cluster, acl.Describe, acl.DescribeConfigs)},
	"ImageService/GetHistory":            {needs: on(acl.Cluster, acl.Describe, acl.DescribeConfigs)},
	"ImageService/Follow":                {needs: on(acl.Cluster, acl.Describe, acl.DescribeConfigs)},
	"QuorumService/AddController":        {needs: cluster(acl.Alter)},
	"QuorumService/RemoveController":     {needs: cluster(acl.Alter)},
	"QuorumService/ReplaceController":    {needs: cluster(acl.Alter)},
	"QuorumService/SetControllerAddress": {needs: cluster(acl.Alter)},
	"QuorumService/TransferLeadership":   {needs: cluster(acl.Alter)},
	"QuorumService/GiveUpBroker":         {needs: cluster(acl.Alter)},
	"ReplicaService/GetReplicas":         {needs: cluster(acl.Describe)},
	"ReplicaService/ListStrays":          {needs: cluster(acl.Describe)},
}

const (
	ofPartition = `{"topicId": ORDERS}`
	ofMember    = `"member": {"group": "billing", "id": "a"}`
)

// clientRows are the methods that refuse within their responses.
var clientRows = map[string]row{
	"LookupService/Lookup":         {request: `"topics": ["orders"]`, needs: topic(acl.Describe)},
	"RecordService/NewProducerId":  {needs: cluster(acl.IdempotentWrite)},
	"RecordService/Produce":        {request: `"partition": ` + ofPartition, needs: topic(acl.Write)},
	"RecordService/Fetch":          {request: `"partition": ` + ofPartition, needs: topic(acl.Read)},
	"RecordService/FindOffset":     {request: `"partition": ` + ofPartition, needs: topic(acl.Describe)},
	"GroupService/FindCoordinator": {request: `"group": "billing"`, needs: group(acl.Describe)},
	"GroupService/Heartbeat":       {request: ofMember + `, "topics": ["orders"]`, needs: slices.Concat(group(acl.Read), topic(acl.Describe))},
	"GroupService/CommitOffsets":   {request: ofMember + `, "offsets": [{"partition": ` + ofPartition + "}]", needs: slices.Concat(group(acl.Read), topic(acl.Read))},
	"GroupService/GetOffsets":      {request: ofMember + `, "partitions": [` + ofPartition + "]", needs: slices.Concat(group(acl.Describe), topic(acl.Describe))},
}

const aFunction = `"spec": {"name": "f", "kind": "KIND_FUNCTION", "inputs": ["orders"], "output": "copies", "deadLetter": "failed",
	"guarantee": "GUARANTEE_EFFECTIVELY_ONCE"}`

// functionRows are about a function that belongs to another. So a creation gets only as far as finding its name taken.
var functionRows = map[string]row{
	"FunctionService/ListFunctions":    {request: `"name": "f"`, needs: on(acl.Group(spec.Prefix), acl.Describe)},
	"FunctionService/GetFunctionLogs":  {request: `"name": "f"`, needs: cluster(acl.Alter)},
	"FunctionService/SetFunctionState": {request: `"name": "f", "state": "STATE_STARTED"`, needs: cluster(acl.Alter)},
	"FunctionService/PutFunction": {request: aFunction, needs: slices.Concat(
		on(acl.Topic(spec.Prefix), acl.Create, acl.Read, acl.Write, acl.Delete), on(acl.Group(spec.Prefix), acl.Read, acl.Delete),
		on(acl.TransactionalID(spec.Prefix), acl.Write), topic(acl.Read), on(acl.Topic("copies"), acl.Write), on(acl.Topic("failed"), acl.Write))},
}

// callers are of one node. The stranger has not logged in where it must, and the anonymous one is where it need not.
type callers struct {
	root, alice, anonymous caller
	stranger               func() caller
}

func callersOf(t *testing.T) (*balsatest.Cluster, callers) {
	c, root := securedCluster(t, balsatest.Config{}, nil)
	controller, _ := c.Node(1).Image().Cluster().Controller(1)
	return c, callers{
		root: root, alice: callerAt(t, c.Bootstrap()[0], plainly("alice")), anonymous: callerAt(t, controller.Endpoints[0].Address(), config.Client{}),
		stranger: func() caller { return callerAt(t, c.Bootstrap()[0], config.Client{}) },
	}
}

// walk shows that a row's rights suffice, and that each is needed.
func (all callers) walk(t *testing.T, name string, r row, served func(caller) bool) {
	assert.Equal(t, r.early, served(all.stranger()), "%s without a login", name)
	assert.Equal(t, len(r.needs) == 0 && !r.login, served(all.anonymous), "%s as anonymous", name)
	for i, lacking := range r.needs {
		all.root.grant("alice", slices.Delete(slices.Clone(r.needs), i, i+1)...)
		assert.False(t, served(all.alice), "%s without %s on %s", name, lacking.op, lacking.Resource)
	}
	all.root.grant("alice", r.needs...)
	assert.True(t, served(all.alice), "%s with its rights", name)
}

// refusals matches the codes for a lack of a right, and that for a token request without a login.
var refusals = regexp.MustCompile(`"ErrorCode":(29|30|31|53|64|65)\b`)

func TestEveryKafkaAPIWantsItsRights(t *testing.T) {
	t.Parallel()
	c, all := callersOf(t)
	id, err := json.Marshal([16]byte(c.Node(1).Image().Topics().ByName("orders").ID()))
	require.NoError(t, err)
	send := func(as caller, key kmsg.Key, fields string) (string, error) {
		request := key.Request()
		require.NoError(t, json.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "ORDERS", string(id))+"}"), request), key.Name())
		response, err := as.try(request)
		text, _ := json.Marshal(response)
		return string(text), err
	}
	// What the lists are to show, or to hide.
	_, _, err = callerAt(t, c.Bootstrap()[0], plainly("admin"), kgo.TransactionalID("payments")).ProducerID(soon(t))
	require.NoError(t, err)
	commit(t, kadm.NewClient(all.root.Client), "billing", "orders", 0)
	require.Zero(t, ask[*kmsg.CreateDelegationTokenResponse](all.root, new(kmsg.CreateDelegationTokenRequest)).ErrorCode)

	var advertised []kmsg.Key
	for _, api := range ask[*kmsg.ApiVersionsResponse](all.root, &kmsg.ApiVersionsRequest{ClientSoftwareName: "a", ClientSoftwareVersion: "1", NodeID: -1}).ApiKeys {
		advertised = append(advertised, kmsg.Key(api.ApiKey))
	}
	require.Equal(t, advertised, slices.Sorted(maps.Keys(kafkaRows)), "every API needs a row")
	for _, key := range advertised {
		r := kafkaRows[key]
		all.walk(t, key.Name(), r, func(as caller) bool {
			if key == kmsg.SASLHandshake && as == all.alice { // which ends a connection, with no mechanism
				as = callerAt(t, c.Bootstrap()[0], plainly("alice"))
			}
			response, err := send(as, key, r.request)
			return err == nil && !refusals.MatchString(response) && strings.Contains(response, r.shows)
		})
	}
}

func grpcMethods(of protoreflect.FullName) (names []string) {
	protoregistry.GlobalFiles.RangeFilesByPackage(of, func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				names = append(names, fmt.Sprint(service.Name(), "/", service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	return slices.Sorted(slices.Values(names))
}

func callEmpty(c caller, method string) *status.Status {
	return callOnce(c, method, new(emptypb.Empty), new(emptypb.Empty))
}

// callOnce sends one request, and returns the status of the first response.
func callOnce(c caller, method string, request, response any) *status.Status {
	ctx, cancel := context.WithCancel(soon(c.t))
	defer cancel()
	stream, err := c.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err == nil {
		_ = stream.SendMsg(request) // RecvMsg has the cause of a failure
		err = stream.RecvMsg(response)
	}
	return status.Convert(err)
}

func TestEveryGRPCMethodWantsItsRights(t *testing.T) {
	t.Parallel()
	_, all := callersOf(t)
	rows := slices.AppendSeq(slices.Collect(maps.Keys(grpcRows)), maps.Keys(clientRows))
	rows = slices.AppendSeq(rows, maps.Keys(functionRows))
	require.ElementsMatch(t, grpcMethods("balsa.api.v1"), rows, "every method needs a row")
	for name, r := range grpcRows {
		all.walk(t, name, r, func(as caller) bool {
			answer := callEmpty(as, "/balsa.api.v1."+name)
			require.NotEqual(t, codes.Unimplemented, answer.Code(), name)
			return answer.Code() != codes.PermissionDenied && !strings.Contains(answer.Message(), "wants a login")
		})
	}

	nodeMethods := grpcMethods("balsa.node.v1")
	require.NotEmpty(t, nodeMethods)
	for _, name := range nodeMethods {
		assert.Equal(t, codes.Unimplemented, callEmpty(all.root, "/balsa.node.v1."+name).Code(), "%s is only behind a node's hello", name)
	}
}

func TestEveryMethodForClientsWantsItsRights(t *testing.T) {
	t.Parallel()
	c, all := callersOf(t)
	id, err := json.Marshal(c.Node(1).Image().Topics().ByName("orders").ID().Bytes())
	require.NoError(t, err)
	denied := regexp.MustCompile(`"code":\s*(29|30|31)\b`)
	for name, r := range clientRows {
		all.walk(t, name, r, func(as caller) bool {
			code, response := callInJSON(as, name, strings.ReplaceAll(r.request, "ORDERS", string(id)))
			return code == codes.OK && !denied.MatchString(response)
		})
	}
}

// callInJSON takes a request's fields, and returns the first response.
func callInJSON(as caller, name, fields string) (codes.Code, string) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName("balsa.api.v1." + strings.ReplaceAll(name, "/", ".")))
	require.NoError(as.t, err)
	method := found.(protoreflect.MethodDescriptor)
	request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	require.NoError(as.t, protojson.Unmarshal([]byte("{"+fields+"}"), request), name)
	return callOnce(as, "/balsa.api.v1."+name, request, response).Code(), protojson.Format(response)
}

func TestEveryMethodForFunctionsWantsItsRights(t *testing.T) {
	t.Parallel()
	_, all := callersOf(t)
	code, _ := callInJSON(all.root, "FunctionService/PutFunction", aFunction)
	require.Equal(t, codes.OK, code)
	for name, r := range functionRows {
		all.walk(t, name, r, func(as caller) bool {
			code, _ := callInJSON(as, name, r.request)
			return code == codes.OK || code == codes.AlreadyExists
		})
	}

	all.root.grant("alice", functionRows["FunctionService/ListFunctions"].needs...)
	for _, name := range []string{"FunctionService/GetFunctionLogs", "FunctionService/SetFunctionState"} {
		code, _ := callInJSON(all.alice, name, functionRows[name].request)
		assert.Equal(t, codes.PermissionDenied, code, "%s by one who may only see it", name)
	}
}
