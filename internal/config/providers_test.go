package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What resolves here, and to what, is as in Kafka 4.4.0.
const providers = combined + `config.providers=env,file,dir
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
`

var variables = []string{"FOO=foo", "BAR=bar", "EMPTY=", "NESTED=${env:FOO}", "SECRET=hunter2", "NUMBER=7777777"}

// inSecrets moves to a new directory of files for providers, and returns its path.
func inSecrets(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	t.Chdir(root)
	for path, content := range map[string]string{
		"in/a.properties": "a=0\r\na = one\r\nx\\:y=colon\r\n", "in/rack": "west\n", "in/sub/deep": "deep",
		"in2/a.properties": "a=outside", "in/bad.properties": "a=1\nhunter2=\\u12",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	require.NoError(t, os.Symlink("../in2/a.properties", "in/link"))
	require.NoError(t, os.Symlink("../in2", "in/linkdir"))
	return filepath.ToSlash(root)
}

func wantResolved(t *testing.T, params string, wantByValue map[string]string) {
	t.Helper()
	for value, want := range wantByValue {
		node := load(t, providers+params+"\nbroker.rack="+value, variables...)
		assert.Equal(t, []string{want, want}, []string{node.Rack, node.Settings["broker.rack"]}, value)
		assert.Empty(t, node.Warnings, value)
	}
}

// wantUnresolved wants each reference to stop the start in a key that has an effect, and to be kept
// with a warning in any other.
func wantUnresolved(t *testing.T, params string, reasonByValue map[string]string) {
	t.Helper()
	for value, why := range reasonByValue {
		assert.Regexp(t, `^broker.rack \(.*cannot be resolved: .*`+why, refusal(t, providers+params+"\nbroker.rack="+value, variables...))
		node := load(t, providers+params+"\nssl.key.password="+value, variables...)
		assert.Equal(t, value, node.Settings["ssl.key.password"])
		assert.Regexp(t, `^ssl.key.password \(.*cannot be resolved: .*`+why, node.Warnings[0])
	}
}

func TestFormProviderOfVariables(t *testing.T) {
	wantResolved(t, "", map[string]string{
		"${env:FOO}": "foo", "${env::FOO}": "foo", "${env:EMPTY}": "", "a${env:FOO}b${env:BAR}${env:FOO}": "afoobbarfoo",
		"${env:NESTED}": "${env:FOO}",
	})
	wantUnresolved(t, "", map[string]string{"${env:UNSET}": `the variable "UNSET" is not set`})

	const allowlist = "config.providers.env.param.allowlist.pattern="
	wantResolved(t, allowlist+"F|FOO", map[string]string{"${env:FOO}": "foo"})
	for _, pattern := range []string{"F", "OO", "B.*", ""} {
		wantUnresolved(t, allowlist+pattern, map[string]string{"${env:FOO}": `allowlist.pattern does not allow "FOO"`})
	}
	assert.Regexp(t, `allowlist.pattern \(.*line 10\).*regular expression`, refusal(t, providers+allowlist+"("))

	message := refusal(t, providers+"ssl.key.password=${env:FOO:-hunter2}")
	assert.Contains(t, message, "no path and no default")
	assert.NotContains(t, message, "hunter2")
}

func TestFormProviderOfFiles(t *testing.T) {
	root := inSecrets(t)
	wantResolved(t, "", map[string]string{
		"${file:" + root + "/in/a.properties:a}": "one", "${file:in/a.properties:x:y}": "colon", "${file:in/link:a}": "outside",
		"${file:in/a.properties:a}-${env:FOO}": "one-foo",
	})
	wantUnresolved(t, "", map[string]string{"${file:in/a.properties:b}": `has no key "b"`, "${file:a}": "has no path"})
	refusals(t, map[string]string{
		providers + "ssl.key.password=${file:absent:a}":            `^ssl.key.password .*open absent`,
		providers + "ssl.key.password=${file:in:a}":                `in is not a regular file`,
		providers + "ssl.key.password=${file:in/bad.properties:a}": `bad.properties, line 2: \\u must`,
	})
}

func TestFormProviderOfDirectories(t *testing.T) {
	inSecrets(t)
	wantResolved(t, "", map[string]string{"${dir:in:rack}": "west", "${dir:in:rack}1": "west\n1", "${dir:in:link}": "a=outside"})
	wantUnresolved(t, "", map[string]string{
		"${dir:in:absent}": "has no file", "${dir:absent:rack}": "has no file", "${dir:in:sub}": "has no file",
		"${dir:in:sub/deep}": "has no file", "${dir:in:../in2/a.properties}": "has no file", "${dir:in:..}": "has no file",
	})
}

func TestFormProviderAllowedPaths(t *testing.T) {
	root := inSecrets(t)
	const files, dirs = "config.providers.file.param.allowed.paths=", "config.providers.dir.param.allowed.paths="
	params := files + root + "/in/sub," + root + "/in\n" + dirs + root + "/in"
	wantResolved(t, params, map[string]string{"${file:in/a.properties:a}": "one", "${dir:in/sub:deep}": "deep"})
	wantResolved(t, files+root+"/in/linkdir", map[string]string{"${file:in2/a.properties:a}": "outside"})
	for _, value := range []string{
		"${file:in2/a.properties:a}", "${file:in/../in2/a.properties:a}", "${file:in/link:a}", "${dir:in2:a.properties}",
		"${dir:in/linkdir:a.properties}", "${dir:in/linkdir/..:x}",
	} {
		wantUnresolved(t, params, map[string]string{value: `does not exist within .*allowed.paths`})
	}
	for _, paths := range []string{"in", root + "/absent", ",", "${env:PWD}"} {
		assert.Regexp(t, `allowed.paths \(.*absolute paths that exist`, refusal(t, providers+files+paths, "PWD="+root))
	}
}

func TestFormProviderOfAnotherClass(t *testing.T) {
	const vault = combined + "config.providers=vault\nconfig.providers.vault.class=com.example.Vault\n"
	assert.Regexp(t, `^ssl.key.password .*config.providers.vault.class \(.*line 7\) is "com.example.Vault".*EnvVarConfigProvider`,
		refusal(t, vault+"ssl.key.password=${vault:path:key}"))
	assert.Equal(t, []string{noProvider.warning + ": config.providers.vault.class"}, load(t, vault).Warnings, "no value uses it")
}

func TestReferencesToNoProvider(t *testing.T) {
	wantUnresolved(t, "config.providers=env,file,dir,other", map[string]string{"${other:FOO}": "other.class is not set"})
	assert.Regexp(t, `^log.dirs .*provider "file".*not in config.providers$`, refusal(t, combined+"log.dirs=${file:/etc/dirs:data}"))
	keptWithoutEffect(t, noUse, "ssl.key.password", "a${b:c}d")
	assert.Regexp(t, `^num.io.threads .*want a whole number.*"UNSET" is not set`, refusal(t, providers+"num.io.threads=${env:UNSET}"))
}

func TestWhatProvidersReadIsBounded(t *testing.T) {
	inSecrets(t)
	require.NoError(t, os.WriteFile("in/most", []byte(strings.Repeat("x", maxFileBytes)), 0o600))
	require.NoError(t, os.WriteFile("in/more", []byte(strings.Repeat("x", maxFileBytes+1)), 0o600))
	refusals(t, map[string]string{
		providers + "ssl.keystore.key=${dir:in:more}":                            `larger than 4 MiB`,
		providers + "ssl.keystore.key=${file:in/more:a}":                         `larger than 4 MiB`,
		providers + "ssl.keystore.key=" + strings.Repeat("${dir:in:most}", 1000): `more than 64 MiB in all`,
	})
}

func TestAProvidedValueIsShownOnlyForAnHonouredKey(t *testing.T) {
	for lines, want := range map[string]string{
		"num.io.threads=${env:SECRET}":                   "the value is not allowed: want a whole number",
		"max.connections.per.ip.overrides=${env:SECRET}": "the value is not allowed: want a list",
		"replica.fetch.wait.max.ms=${env:NUMBER}":        "the value is not allowed: want at most",

		"replica.socket.timeout.ms=${env:NUMBER}\nreplica.fetch.wait.max.ms=8888888": "at most replica.socket.timeout.ms",
	} {
		message := refusal(t, providers+lines, variables...)
		assert.Contains(t, message, want)
		assert.NotRegexp(t, "hunter2|7777777", message)
	}
	assert.Regexp(t, `line 10, provider env\): "foo" is not allowed`, refusal(t, providers+"num.partitions=${env:FOO}", variables...))

	for key, want := range map[string]*string{
		"broker.rack": new("hunter2"), "ssl.keystore.location": new("${env:SECRET}"), "ssl.key.password": nil, "some.key": nil,
	} {
		assert.Equal(t, want, explained(t, key, providers+key+"=${env:SECRET}", variables...).Value, key)
	}
}
