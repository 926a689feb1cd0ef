package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

// maxStraysNamed is how many folders a finding names.
const maxStraysNamed = 20

// checkClosed says why a recovered cluster has yet to open.
func checkClosed(recovery image.Recovery) (findings []finding) {
	if recovery.Later.Len() > 0 {
		findings = append(findings, problem("recovery", `stop the controllers, and run "balsa quorum recover" again, with metadata/previous.backup `+
			"from each of those brokers' directories among its sources, or with --allow-older to have those logs set aside",
			"the cluster was recovered from %s, and stays closed because these brokers have later metadata, and logs that it lacks: %s",
			recovery.From, table.Text(recovery.Later.Slice())))
	}
	if recovery.Awaited.Len() == 0 {
		return findings
	}
	return append(findings, problem("recovery", `start them, with a list of controllers that names the new ones; "balsa quorum give-up" is for one that is lost`,
		"the cluster has been recovered, and stays closed until these brokers have rejoined: %s", table.Text(recovery.Awaited.Slice())))
}

// checkStrays has a note for each broker that keeps folders in strays/. One that does not answer is a finding already.
func checkStrays(ctx context.Context, img *image.MetadataImage, down map[int32]bool, timeout time.Duration) (findings []finding) {
	var calls errgroup.Group
	calls.SetLimit(maxDials)
	brokers := slices.Collect(img.Cluster().Brokers())
	answers := make([]*apipb.ListStraysResponse, len(brokers))
	for i, broker := range brokers {
		if !down[broker.ID] {
			calls.Go(func() error {
				answers[i] = listStrays(ctx, broker, min(timeout, dialTimeout))
				return nil
			})
		}
	}
	_ = calls.Wait() // none returns an error
	for _, strays := range answers {
		if strays.GetCount() == 0 {
			continue
		}
		listed := strings.Join(strays.Paths[:min(len(strays.Paths), maxStraysNamed)], ", ")
		if strays.Count > maxStraysNamed {
			listed += ", and more"
		}
		findings = append(findings, finding{
			Severity: severityNote, Check: "strays",
			Summary: fmt.Sprintf("broker %d has set aside %s: %s", strays.NodeId, count(int(strays.Count), "folder"), listed),
			Remedy:  "they may hold records that no replica has; remove them once you are sure that those are not needed",
		})
	}
	return findings
}

// listStrays returns nil if the broker answers at none of its endpoints.
func listStrays(ctx context.Context, broker image.Broker, timeout time.Duration) *apipb.ListStraysResponse {
	for _, endpoint := range broker.Endpoints {
		conn, err := transport.DialPublic(ctx, endpoint.Address())
		if err != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		response, err := apipb.NewReplicaServiceClient(conn).ListStrays(ctx, &apipb.ListStraysRequest{})
		cancel()
		_ = conn.Close()
		if err == nil && response.NodeId == broker.ID {
			return response
		}
	}
	return nil
}
