package spec

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/metadatapb"
)

// The least that each kind needs.
const (
	function = "function input=a output=b "
	module   = function + "wasm=m "
	source   = "source connector=c "
	sink     = "sink input=a connector=c "
)

// drafted takes a kind, and then words of the form OPTION=VALUE,VALUE. It checks the result.
func drafted(t *testing.T, line string) (image.FunctionSpec, error) {
	t.Helper()
	words := strings.Fields(line)
	d := Draft{FunctionSpec: image.FunctionSpec{
		Name: "f", Kind: map[string]metadatapb.FunctionSpec_Kind{"function": Function, "source": Source, "sink": Sink}[words[0]],
	}}
	for _, word := range words[1:] {
		name, values, _ := strings.Cut(word, "=")
		i := slices.IndexFunc(options, func(o Option) bool { return o.Name == name })
		require.GreaterOrEqual(t, i, 0, name)
		if err := options[i].Set(&d, strings.Split(values, ",")...); err != nil {
			return d.FunctionSpec, err
		}
	}
	if d.WasmFile != "" {
		d.Wasm = strings.Repeat("0", 64)
	}
	return d.FunctionSpec, Check(d.FunctionSpec)
}

func must(t *testing.T, line string) image.FunctionSpec {
	t.Helper()
	s, err := drafted(t, line)
	require.NoError(t, err, line)
	return s
}

func inForce(s image.FunctionSpec) (line string) {
	for _, value := range Values(s) {
		if value.Text != "" && value.Name != "wasm" {
			line += value.Name + "=" + value.Text + " "
		}
	}
	return strings.TrimSpace(line)
}

func TestEachOptionComesIntoForceAndCanBeTakenBack(t *testing.T) {
	const all = "input=a,b connector=c option=k=v=w,l=x config=m=n secret=p=file.txt guarantee=at-least-once parallelism=64 worker=0,7 " +
		"from=latest dead-letter=d retries=5 backoff=1.5s record-timeout=1m0s memory=4096MiB"
	assert.Equal(t, all, inForce(must(t, "sink wasm=m "+all)))
	assert.Equal(t, "input=a connector=c option=l=x guarantee=at-least-once parallelism=1 dead-letter=d retries=2 backoff=100ms record-timeout=10s memory=64MiB",
		inForce(must(t, "sink wasm=m "+all+" input=a option=k= config=m= secret=p= guarantee= parallelism= worker= from= retries= backoff= record-timeout= memory=")))
	for i, value := range Values(image.FunctionSpec{}) {
		assert.Equal(t, options[i].Name, value.Name)
	}
	assert.Len(t, Values(image.FunctionSpec{}), len(options))
}

func TestHowOftenARecordIsTried(t *testing.T) {
	for line, want := range map[string]int{"": 0, "dead-letter=d": 3, "dead-letter=d retries=0": 1, "guarantee=at-most-once dead-letter=d": 1} {
		assert.Equal(t, want, Attempts(must(t, function+line)), line)
	}
}

func TestWhatIsWrongIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"function output=b":                               "a function needs input",
		"function input=a":                                "needs output",
		"sink input=a":                                    "a sink needs connector",
		source + "input=a":                                "has no input",
		source + "from=latest":                            "from is for inputs",
		sink + "output=b":                                 "has no output",
		sink + "guarantee=effectively-once":               "effectively-once needs a transaction",
		function + "connector=c":                          "connector and option are for",
		function + "option=k=v":                           "connector and option are for",
		function + "config=k=v":                           "config is for a module",
		function + "secret=k=v":                           "secret is for a module",
		function + "memory=1GiB":                          "memory is for a module",
		function + "record-timeout=1s":                    "record-timeout is for a module",
		function + "output=a":                             "a is both input and output",
		function + "dead-letter=b":                        "b is both output and dead-letter",
		function + "input=a,a":                            "input has a twice",
		function + "input=a/b":                            `input is "a/b"`,
		function + "output=b,c":                           "output takes one value",
		function + "output=__consumer_offsets":            "the cluster's own",
		function + "dead-letter=__function.g.0.state":     "the cluster's own",
		function + "retries=1":                            "retries needs dead-letter",
		function + "guarantee=at-most-once retries=1":     "contradict the guarantee",
		function + "guarantee=at-most-once backoff=1s":    "contradict the guarantee",
		function + "dead-letter=d retries=0 backoff=1s":   "there are none",
		function + "dead-letter=d retries=1001":           "retries must be from 0 to 1000",
		function + "guarantee=once":                       `guarantee is "once"`,
		function + "from=now":                             `from is "now"`,
		function + "parallelism=0":                        `parallelism is "0"`,
		function + "parallelism=65":                       "parallelism must be from 1 to 64",
		function + "parallelism=4294967297":               `parallelism is "4294967297"`,
		function + "worker=-1":                            `worker is "-1"`,
		function + "backoff=5":                            `backoff is "5"`,
		function + "backoff=2h":                           "backoff must be from",
		module + "record-timeout=1us":                     `record-timeout is "1us"`,
		module + "record-timeout=2h":                      "record-timeout must be from",
		module + "memory=64":                              `memory is "64"`,
		module + "memory=15MiB":                           "memory must be from",
		module + "memory=5GiB":                            "memory must be from",
		module + "config=k=1,k=2":                         `config has "k" twice`,
		module + "config=k=\xff":                          "be UTF-8",
		module + "config=k=" + strings.Repeat("v", 1<<15): "more than 32 KiB",
		module + "secret=hunter2":                         "secret must be of the form KEY=VALUE",
		module + "secret=k=../hunter2":                    `the secret "k" must name a file`,
	} {
		_, err := drafted(t, line)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEveryNameThatIsAllowedMakesLegalTopics(t *testing.T) {
	f := image.Function{FunctionSpec: must(t, function)}
	for _, f.Name = range []string{"", "F", "1", "a.b", "a/b", "a\n", strings.Repeat("a", 64)} {
		require.ErrorContains(t, Check(f.FunctionSpec), "the name is")
	}
	f.Name = strings.Repeat("a-_9", 15) + "end"
	require.NoError(t, Check(f.FunctionSpec))
	require.NoError(t, topicname.Check(StateTopic(f)))
	assert.NotEqual(t, Group(f), Group(image.Function{FunctionSpec: f.FunctionSpec, ID: metadatapb.UUID{1}}))
}

func TestWhatAnUpdateCannotChange(t *testing.T) {
	old := must(t, sink)
	require.NoError(t, CheckUpdate(old, must(t, sink+"input=b wasm=m parallelism=2 option=k=v")))
	for line, want := range map[string]string{
		source: "taken by a sink", sink + "guarantee=at-most-once": "guarantee cannot", sink + "from=latest": "from counts", sink + "connector=d": "connector cannot",
	} {
		require.ErrorContains(t, CheckUpdate(old, must(t, line)), want)
	}
}
