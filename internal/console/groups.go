package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

const maxMembers = 1000

// describeGroups leaves out the topics that the caller may not describe, and warns of a lag that is not known.
func describeGroups(ctx context.Context, r *request, client *kgo.Client, ids []string) ([]*report.Group, error) {
	// Asking for a coordinator would create the topic, and asking about no group would describe all.
	if r.image.Topics().ByName(topicname.Offsets) == nil || len(ids) == 0 {
		return nil, nil
	}
	step := func() (context.Context, context.CancelFunc) { return context.WithTimeout(ctx, stepTimeout) }
	admin := kadm.NewClient(client)
	groups, err := report.Coordinators{Client: admin, Step: step, Explain: explain}.Describe(ids)
	// A member's assignment names its topics to anybody. Asking for the end of one that is forbidden would spoil the others' lag.
	hidden := func(p report.GroupPartition) bool { return !r.access.May(acl.Describe, acl.Topic(p.Topic)) }
	for _, g := range groups {
		g.Partitions = slices.DeleteFunc(g.Partitions, hidden)
	}
	measuring, cancel := step()
	defer cancel()
	if unknown := report.MeasureLag(measuring, admin, groups); len(unknown) > 0 {
		others := ""
		if len(unknown) > 1 {
			others = fmt.Sprintf(" and %d more", len(unknown)-1)
		}
		r.warn(fmt.Errorf("some lag is not known, since no leader told the end of %s%s", unknown[0], others))
	}
	return groups, err
}

func (c *Console) groups(ctx context.Context, r *request) (any, error) {
	skip, err := r.number("skip")
	if err != nil {
		return nil, err
	}
	return c.asCaller(ctx, r, c.calls, func(ctx context.Context, client *kgo.Client) (any, error) {
		if offsets := r.image.Topics().ByName(topicname.Offsets); offsets != nil {
			for index, p := range offsets.Partitions() {
				if p.Leader == image.NoLeader {
					r.warn(fmt.Errorf("groups may be missing: partition %d of %s has no leader", index, topicname.Offsets))
					break
				}
			}
		}
		listing, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		listed, err := kadm.NewClient(client).ListGroups(listing)
		r.warn(explain("groups may be missing", err))
		ids := pageOf(slices.DeleteFunc(listed.Groups(), func(id string) bool {
			return !r.matches(id) || !r.access.May(acl.Describe, acl.Group(id))
		}), skip)
		groups, err := describeGroups(ctx, r, client, ids.Rows)
		r.warn(explain("groups may be missing", err))
		page := list[report.GroupSummary]{[]report.GroupSummary{}, ids.Total}
		for _, g := range groups {
			page.Rows = append(page.Rows, g.GroupSummary)
		}
		return page, nil
	})
}

type groupPage struct {
	report.GroupSummary
	Assignor   string                      `json:"assignor"`
	Partitions list[report.GroupPartition] `json:"partitions"`
	Members    []memberRow                 `json:"members"`
}

type memberRow struct {
	report.GroupMember
	// Partitions hides the member's list.
	Partitions int `json:"partitions"`
}

func (c *Console) group(ctx context.Context, r *request) (any, error) {
	skip, err := r.number("skip")
	if err != nil {
		return nil, err
	}
	id := r.Get("name")
	if err := r.need(acl.Describe, acl.Group(id)); err != nil {
		return nil, err
	}
	return c.asCaller(ctx, r, c.calls, func(ctx context.Context, client *kgo.Client) (any, error) {
		groups, err := describeGroups(ctx, r, client, []string{id})
		if err != nil {
			return nil, err
		} else if len(groups) == 0 {
			return nil, failf(http.StatusNotFound, "there is no group %.300q", id)
		}
		g := groups[0]
		page := groupPage{g.GroupSummary, g.Assignor, pageOf(g.Partitions, skip), []memberRow{}}
		for _, m := range g.Members[:min(len(g.Members), maxMembers)] {
			page.Members = append(page.Members, memberRow{m, len(m.Partitions)})
		}
		if len(g.Members) > maxMembers {
			r.warn(fmt.Errorf(`only %d members are shown; "balsa group describe" has all`, maxMembers))
		}
		return page, nil
	})
}
