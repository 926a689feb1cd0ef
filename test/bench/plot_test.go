package bench

import (
	"encoding/xml"
	"flag"
	"fmt"
	"html"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var plotFile = flag.String("plot", "", "have BenchmarkDataPath draw its ratios in this SVG `file`")

// The plot's measures, in pixels. Kafka stands at parity, and each tenfold takes decade.
const (
	plotWidth = 860
	plotTop   = 56
	rowHeight = 26
	parity    = 390
	decade    = 140
)

func plotX(times float64) float64 { return parity + decade*math.Log10(times) }

// plot draws by how much each row is better, on a logarithmic scale, with a mark at its aim.
func plot(rows []row, ours, theirs rounds) string {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	bottom := plotTop + len(rows)*rowHeight
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, plotWidth, bottom+12)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="12" y="22" font-size="14" font-weight="bold">How many times better balsa is than Kafka. A black mark is the aim.</text>`)
	for times := 1.0; times <= 1000; times *= 10 {
		draw(`<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%[5]vx</text>`, plotX(times), plotTop, bottom, plotTop-6, times)
	}
	for i, r := range rows {
		times, both := ours.advantage(r, theirs)
		if !both {
			continue
		}
		y, end, aim, colour := plotTop+i*rowHeight, plotX(times), plotX(aimOf(r)), "#3a8f6b"
		if times < aimOf(r) {
			colour = "#d98a2b"
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, parity-30, y+17, html.EscapeString(r.name))
		draw(`<rect x="%.1f" y="%d" width="%.1f" height="16" fill="%s"/>`, min(end, parity), y+5, math.Abs(end-parity), colour)
		draw(`<path d="M%.1f %dv22" stroke="black" stroke-width="2"/>`, aim, y+2)
		draw(`<text x="%.1f" y="%d">%s</text>`, max(end, aim)+6, y+17, ours.ratio(r, theirs))
	}
	draw(`</svg>`)
	return svg.String()
}

func TestThePlotHasABarForEachRatio(t *testing.T) {
	ours, theirs := rounds{{rowProduce: 100, rowOneRecordCPU: 10, rowDelay: 1}}, rounds{{rowProduce: 1, rowOneRecordCPU: 1}}
	var drawn struct {
		Bars []struct {
			X     string `xml:"x,attr"`
			Width string `xml:"width,attr"`
			Fill  string `xml:"fill,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(plot(dataRows, ours, theirs)), &drawn))
	assert.Equal(t, "[{390.0 280.0 #3a8f6b} {250.0 140.0 #d98a2b}]", fmt.Sprint(drawn.Bars[1:]))
}
