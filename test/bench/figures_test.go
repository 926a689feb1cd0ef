package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type unit int

const (
	seconds unit = iota
	bytes
	cores
	perSecond
	bytesPerSecond
	secondsPerByte
)

// row is one thing that is measured.
type row struct {
	name string
	unit unit
}

// figures is what one round measured.
type figures map[row]float64

// rounds is what all rounds on one system measured.
type rounds []figures

func (r rounds) of(what row) (values []float64) {
	for _, round := range r {
		if value, measured := round[what]; measured {
			values = append(values, value)
		}
	}
	return values
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile returns the least of the values that so many percent of them do not exceed.
func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

// digits writes a number with three significant digits, or more if it is above 1,000.
func digits(value float64) string {
	return strconv.FormatFloat(value, 'f', min(max(2-int(math.Floor(math.Log10(max(value, 1e-9)))), 0), 3), 64)
}

// cell gives a row's median, and its least and greatest value.
func (r rounds) cell(what row) string {
	values := r.of(what)
	if len(values) == 0 {
		return ""
	}
	middle, scale, suffix := median(values), 1.0, " a second"
	switch {
	case what.unit == seconds && middle < 1:
		scale, suffix = 1000, " ms"
	case what.unit == seconds:
		suffix = " s"
	case what.unit == bytes:
		scale, suffix = 1e-6, " MB"
	case what.unit == bytesPerSecond:
		scale, suffix = 1e-6, " MB/s"
	case what.unit == secondsPerByte:
		scale, suffix = 1e9, " s/GB"
	case what.unit == cores:
		scale, suffix = 100, "% of a core"
	}
	return fmt.Sprintf("%s%s (%s–%s)", digits(middle*scale), suffix, digits(slices.Min(values)*scale), digits(slices.Max(values)*scale))
}

// advantage says how many times better a row's median is than another system's, if both have measured it.
func (r rounds) advantage(what row, other rounds) (times float64, both bool) {
	ours, theirs := r.of(what), other.of(what)
	if len(ours) == 0 || len(theirs) == 0 {
		return 0, false
	}
	if what.unit == perSecond || what.unit == bytesPerSecond {
		ours, theirs = theirs, ours
	}
	return median(theirs) / median(ours), true
}

func (r rounds) ratio(what row, other rounds) string {
	if times, both := r.advantage(what, other); both {
		return digits(times) + "x"
	}
	return ""
}

// markdown draws a table.
func markdown(header []string, rows []row, cells func(row) []string) string {
	line := func(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(header...) + strings.Repeat("|---", len(header)) + "|\n"
	for _, r := range rows {
		text += line(append([]string{r.name}, cells(r)...)...)
	}
	return text
}

func TestTheTableHasMediansSpreadsAndRatios(t *testing.T) {
	ours := rounds{{rowStart: 0.3, rowManyChanges: 9000}, {rowStart: 0.1, rowManyChanges: 12000}, {rowStart: 0.2, rowManyChanges: 10000}}
	theirs := rounds{{rowStart: 25, rowManyChanges: 80}, {rowStart: 15, rowManyChanges: 120}}
	assert.Equal(t, `| What | Theirs | Ours | Ratio |
|---|---|---|---|
| Start of six processes to a first topic with a leader | 20.0 s (15.0–25.0) | 200 ms (100–300) | 100x |
| Config changes from 64 clients | 100 a second (80.0–120) | 10000 a second (9000–12000) | 100x |
| CPU of all six, idle |  |  |  |
`, markdown([]string{"What", "Theirs", "Ours", "Ratio"}, []row{rowStart, rowManyChanges, rowIdleCPU}, func(r row) []string {
		return []string{theirs.cell(r), ours.cell(r), ours.ratio(r, theirs)}
	}))
}

func TestMoreThroughputAndLessCPUAreBetter(t *testing.T) {
	ours, theirs := rounds{{rowProduce: 400e6, rowProduceCPU: 2e-9}}, rounds{{rowProduce: 200e6, rowProduceCPU: 6e-9}}
	assert.Equal(t, "400 MB/s (400–400) 2.00x", ours.cell(rowProduce)+" "+ours.ratio(rowProduce, theirs))
	assert.Equal(t, "2.00 s/GB (2.00–2.00) 3.00x", ours.cell(rowProduceCPU)+" "+ours.ratio(rowProduceCPU, theirs))
}

func TestAPercentileIsOneOfTheValues(t *testing.T) {
	values := []float64{4, 1, 3, 2}
	assert.Equal(t, []float64{1, 2, 3, 4}, []float64{percentile(values, 1), percentile(values, 50), percentile(values, 51), percentile(values, 99)})
}
