package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// apis is everything that has cases about the metadata.
var apis = []api{
	metadataCases, apiVersionsCases, createTopicsCases, deleteTopicsCases, describeConfigsCases,
	alterConfigsCases, createPartitionsCases, electLeadersCases, incrementalAlterConfigsCases, describeQuorumCases, updateFeaturesCases,
	describeClusterCases, unregisterBrokerCases, listConfigResourcesCases, describeTopicPartitionsCases,
	addRaftVoterCases, removeRaftVoterCases, unregisterControllerCases, alterReassignmentsCases, listReassignmentsCases,
}

// recordAPIs is the same for the cases about records. They are kept together, since they need more topics.
func recordAPIs() []api {
	return []api{
		fetchCases(), listOffsetsCases(), offsetForLeaderEpochCases, describeProducersCases, describeLogDirsCases,
		initProducerIDCases, deleteRecordsCases, produceCases(),
	}
}

// api holds the cases of one kind of request, each by its name.
type api struct {
	// oldest is the first version that Kafka serves. Its last is kmsg's.
	oldest int16
	// seeds are sent at every version, served or not, and to every kind of listener. At each version
	// that is served, so are their variants.
	seeds requests
	// listed is sent at every version that is served.
	listed requests
	// newest is sent only at the last.
	newest requests
	// anonymous seeds are not sent as any user.
	anonymous bool
}

type requests map[string]kmsg.Request

func sorted[T any](byName map[string]T) []string { return slices.Sorted(maps.Keys(byName)) }

// Cases returns every case. The last leaves the cluster without two of its brokers.
func Cases() []Case {
	var all caseList
	for _, a := range slices.Concat(apis, securityAPIs) {
		all.addAPI(a)
	}
	all.addValues()
	for _, name := range sorted(stories) {
		c := Case{Name: name}
		for _, request := range stories[name] {
			c.Steps = append(c.Steps, newest(request))
		}
		all.cases = append(all.cases, c)
	}
	all.cases = append(all.cases, securityStories()...)
	all.cases = append(all.cases, groupConfigStories()...)
	all.cases = append(all.cases, internalTopicStories()...)
	all.hasRecords = true
	for _, a := range recordAPIs() {
		all.addAPI(a)
	}
	all.cases = append(all.cases, recordStories()...)
	for _, a := range slices.Concat(groupAPIs(), offsetAPIs(), transactionAPIs()) {
		all.addAPI(a)
	}
	return slices.Concat(all.cases, groupStories(), transactionStories(), []Case{outage()})
}

// caseList keeps only the first of the requests that are the same on the wire.
type caseList struct {
	cases []Case
	names map[string]string
	// hasRecords is passed on to the cases that are added.
	hasRecords bool
}

// add returns the name under which the step is listed.
func (l *caseList) add(name string, step Step) string {
	wire := step.String() + ": " + string(step.body)
	if step.scene != nil {
		wire, name = step.scene.name+wire, name+", after "+step.scene.name
	}
	if l.names == nil {
		l.names = map[string]string{}
	}
	if l.names[wire] == "" {
		l.names[wire] = fmt.Sprintf("%s: %s", step, name)
		l.cases = append(l.cases, Case{Name: l.names[wire], Steps: []Step{step}, hasRecords: l.hasRecords})
	}
	return l.names[wire]
}

func (l *caseList) addAPI(a api) {
	newestServed := a.seeds[sorted(a.seeds)[0]].MaxVersion()
	tried := map[string]bool{}
	for version := int16(-1); version <= newestServed+1; version++ {
		served := a.oldest <= version && version <= newestServed
		for i, name := range sorted(a.seeds) {
			seed := at(version, a.seeds[name])
			seedName := l.add(name, seed)
			if !served {
				continue
			}
			// Each of these is sent one place further than its own seed.
			for _, way := range [][]target{{outside}, {activeController, standbyController}} {
				step := seed
				step.seed = seedName
				for _, step.to = range way {
					step.seed = l.add(name, step)
				}
			}
			for _, user := range []target{nobody, viewer, worker} {
				if !a.anonymous && (version == newestServed || user == nobody && i == 0) {
					l.add(name, seed.sentTo(user))
				}
			}
			for _, v := range variants(seed) {
				v.step.seed, v.step.scene = seedName, seed.scene
				changed := name + ", with " + v.change
				// A scene takes some writes, so in one a field is varied only at its first version and at the last.
				spared := seed.scene != nil && tried[changed] && version < newestServed && !strings.HasPrefix(v.change, "one byte")
				if !spared && !kafkaDiesOf(v.step) && !dependsOnTiming(v.step) && l.add(changed, v.step) != seedName {
					tried[changed] = true
				}
			}
		}
		for _, name := range sorted(a.listed) {
			if served {
				l.add(name, at(version, a.listed[name]))
			}
		}
	}
	for _, name := range sorted(a.newest) {
		l.add(name, newest(a.newest[name]))
	}
}
