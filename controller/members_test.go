package controller

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func controllerRegistration(id int32, directory []byte) *nodepb.SubmitRequest {
	controller := image.Controller{ID: id, Incarnation: metadatapb.NewUUID(), Features: image.SupportedFeatures()}
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_RegisterController{RegisterController: &nodepb.RegisterControllerRequest{
		Controller: controller.Record().GetRegisterController(), DirectoryId: directory,
	}}}
}

func quorumChange(change *nodepb.ChangeQuorumRequest) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeQuorum{ChangeQuorum: change}}
}

func TestOnlyMembersAreRegistered(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		unregister := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UnregisterController{
			UnregisterController: &nodepb.UnregisterControllerRequest{ControllerId: 101},
		}}
		wantCode(t, kerr.UnknownControllerID, q.submit(controllerRegistration(102, nil)))
		wantCode(t, kerr.UnknownControllerID, q.submit(controllerRegistration(101, metadatapb.NewUUID().Bytes())))
		wantCode(t, kerr.ControllerIDNotRegistered, q.submit(unregister))
		q.must(controllerRegistration(101, nil))
		wantCode(t, kerr.InvalidRequest, q.submit(unregister))
		wantCode(t, kerr.InvalidRequest, q.submit(quorumChange(&nodepb.ChangeQuorumRequest{Add: &nodepb.Member{NodeId: 1}}))) // a broker
		q.take()

		q.must(quorumChange(&nodepb.ChangeQuorumRequest{Remove: &nodepb.Member{NodeId: 101}}))
		assert.Equal(t, [][]string{{"removed controller 101 from the quorum"}}, q.causes())
		wantCode(t, kerr.UnknownControllerID, q.submit(controllerRegistration(101, nil)))
		q.must(unregister)
		wantCode(t, kerr.ControllerIDNotRegistered, q.submit(unregister))
	})
}

func TestASuccessorFinishesARemoval(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.must(controllerRegistration(100, nil))
		q.must(controllerRegistration(101, nil))
		q.take()
		q.removed.Store(100)
		q.elect(1)
		synctest.Wait()
		assert.Contains(t, q.causes(), []string{"controller 101 took over, and found controller 100 removed from the quorum"})
		_, gone := q.image().Cluster().Controller(100)
		_, kept := q.image().Cluster().Controller(101)
		assert.Equal(t, []bool{false, true}, []bool{gone, kept})
	})
}
