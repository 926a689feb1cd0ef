package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	// adminPage is how many groups, transactions or partitions one request asks about.
	adminPage = 5000
)

// allGroups returns the groups that it can learn of, with their lag, and an error if there may be others.
func (a *admin) allGroups() (groups []*report.Group, incomplete error) {
	_, incomplete = a.coordinatorTerms(topicname.Offsets)
	ctx, cancel := a.step()
	listed, err := a.kadm.ListGroups(ctx)
	cancel()
	incomplete = cmp.Or(incomplete, a.brokers.explain("listing the groups", err))
	for ids := range slices.Chunk(listed.Groups(), adminPage) {
		page, err := a.describeGroups(ids)
		groups, incomplete = append(groups, page...), cmp.Or(incomplete, err)
	}
	if a.measureLag(groups); incomplete != nil {
		return groups, fmt.Errorf("groups may be missing: %w", incomplete)
	}
	return groups, nil
}

func (a *admin) existingGroup(id string) (*report.Group, error) {
	groups, err := a.describeGroups([]string{id})
	if len(groups) == 0 {
		return nil, cmp.Or(err, unknownGroup(id))
	}
	return groups[0], nil
}

// describeGroups leaves out the groups that do not exist, and with an error those that it cannot learn of.
func (a *admin) describeGroups(ids []string) ([]*report.Group, error) {
	return report.Coordinators{Client: a.kadm, Step: a.step, Explain: a.brokers.explain}.Describe(ids)
}

// measureLag fills in the ends and the lags that it can, and warns of the rest.
func (a *admin) measureLag(groups []*report.Group) {
	ctx, cancel := a.step()
	defer cancel()
	if unknown := report.MeasureLag(ctx, a.kadm, groups); len(unknown) > 0 {
		warn(a.command, fmt.Errorf(`no leader told the end of %s, such as %q, so some lag is not known; see "balsa partition status --troubled"`,
			count(len(unknown), "partition"), unknown[0]))
	}
}
