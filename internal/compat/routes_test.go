package compat_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/balsa/balsa/internal/compat"
)

// A ServeMux does not list its patterns, so they are taken from the source. The console's pages are for people, and are not promised.
func TestBaselineOfTheRoutes(t *testing.T) {
	var routes []string
	for name, source := range files(t, "../node") {
		if !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "console") {
			for _, route := range regexp.MustCompile(`\.Handle(?:Func)?\("([A-Z]+ /[^"]*)"`).FindAllSubmatch(source, -1) {
				routes = append(routes, string(route[1]))
			}
		}
	}
	compat.CheckBaseline(t, "routes", routes)
}
