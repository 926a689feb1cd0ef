package release

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

func TestFilesPassTheirTools(t *testing.T) {
	for name, line := range map[string]string{
		"scripts":     "shellcheck image/* ../.ci/install-release-tools",
		"compose":     "docker-compose -f compose.yaml config --quiet",
		"kubernetes":  installed(t, "venv/bin/kubernetes-validate") + " --strict kubernetes.yaml",
		"rules":       installed(t, "promtool") + " check rules prometheus/alerts.yaml",
		"rules' test": installed(t, "promtool") + " test rules prometheus/alerts_test.yaml",
	} {
		t.Run(name, func(t *testing.T) {
			// A kind for which there is no schema gets only a warning.
			assert.NotContains(t, inDeploy(t).Run(line), "WARN")
		})
	}
}

func TestEachAlertHasAUnitTest(t *testing.T) {
	dir := filepath.Join(procs.Repository, "deploy/prometheus")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, dir, "alerts.yaml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, read(t, dir, "alerts_test.yaml"), "- alertname: "+alert[1]+"\n")
	}
}

// missingSeries names a series that the alerts select and that some nodes' metrics lack.
func missingSeries(t *testing.T, metrics string) error {
	rules := read(t, procs.Repository, "deploy/prometheus/alerts.yaml")
	selectors := regexp.MustCompile(`\b((?:balsa|kafka)_\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(rules, -1)
	require.NotEmpty(t, selectors)
	for _, selector := range selectors {
		if !regexp.MustCompile(`(?m)^` + selector[1] + `[ {].*` + regexp.QuoteMeta(selector[2])).MatchString(metrics) {
			return fmt.Errorf("no node serves %s", selector[0])
		}
	}
	return nil
}
