package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/report"
)

type overview struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
	Topics int       `json:"topics"`
	// Leader and Epoch are the quorum's. If that does not answer, or there is none, they are those of the image's last batch.
	Leader      int32      `json:"leader"`
	Epoch       int64      `json:"epoch"`
	QuorumError string     `json:"quorum_error"`
	Nodes       []*nodeRow `json:"nodes"`
	Samples     []sample   `json:"samples"`
}

type nodeRow struct {
	ID int32 `json:"id"`
	// Controller is its role in the quorum, "registered" if that is not known, or "". Broker is its state as one, or "".
	Controller string `json:"controller"`
	Broker     string `json:"broker"`
	Worker     bool   `json:"worker"`
	Address    string `json:"address"`
	Rack       string `json:"rack"`
	// Lag and HeardMs are nil unless the quorum's leader has heard from it. Silent is set if that was too long ago.
	Lag     *int64 `json:"lag"`
	HeardMs *int64 `json:"heard_ms"`
	Silent  bool   `json:"silent"`
}

// overview costs nothing for each partition. The page fetches the map when the offset has moved.
func (c *Console) overview(ctx context.Context, r *request) (any, error) {
	at, last := r.image.Provenance(), new(beat)
	o := overview{
		Offset: at.Position.Offset, Time: at.Time, Topics: r.image.Topics().Len(), Leader: at.Controller.ID, Epoch: at.Controller.Epoch,
	}
	if r.warn(c.warning); c.pulse != nil {
		var err error
		if last, err = c.pulse.look(ctx); err != nil {
			return nil, err
		}
	}
	rows := registered(r.image, last.silent)
	if last.quorumErr != nil {
		o.QuorumError = last.quorumErr.Error()
	} else if q := last.quorum; q != nil {
		o.Leader, o.Epoch = q.Leader, int64(q.LeaderEpoch)
		rows.addProgress(q)
	}
	o.Samples = append([]sample{}, last.samples...)
	o.Nodes = slices.AppendSeq([]*nodeRow{}, maps.Values(rows))
	slices.SortFunc(o.Nodes, func(a, b *nodeRow) int { return cmp.Compare(a.ID, b.ID) })
	return o, nil
}

type nodeRows map[int32]*nodeRow

func (rows nodeRows) of(id int32) *nodeRow {
	if rows[id] == nil {
		rows[id] = &nodeRow{ID: id}
	}
	return rows[id]
}

func registered(img *image.MetadataImage, silent map[int32]bool) nodeRows {
	rows := nodeRows{}
	for c := range img.Cluster().Controllers() {
		if rows.of(c.ID).Controller = "registered"; len(c.Endpoints) > 0 {
			rows[c.ID].Address = c.Endpoints[0].Address()
		}
	}
	for w := range img.Functions().Workers() {
		rows.of(w.ID).Worker, rows.of(w.ID).Address = true, w.Address()
	}
	for b := range img.Cluster().Brokers() {
		row := rows.of(b.ID)
		if row.Rack = b.Rack; len(b.Endpoints) > 0 {
			row.Address = b.Endpoints[0].Address()
		}
		switch {
		case b.Fenced:
			row.Broker = "fenced"
		case b.ShuttingDown:
			row.Broker = "stopping"
		case silent[b.ID]:
			row.Broker = "unreachable"
		default:
			row.Broker = "active"
		}
	}
	return rows
}

func (rows nodeRows) addProgress(q *report.Quorum) {
	now := q.Now()
	for _, row := range rows {
		row.Silent = true // unless the leader lists it
	}
	for _, n := range q.Nodes {
		row := rows.of(n.ID)
		if n.Role != "observer" || row.Controller != "" {
			row.Controller = n.Role
		}
		if row.Address, row.Lag, row.Silent = cmp.Or(row.Address, n.Address), n.Lag, q.Lacks(n, nil); n.LastContact != nil {
			row.HeardMs = new(now.Sub(*n.LastContact).Milliseconds())
		}
	}
}
