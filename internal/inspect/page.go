package inspect

import (
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/table"
)

// maxTextBytes bounds one text of a [Page] or a [Timeline].
const maxTextBytes = 2000

// Page is an entry, with some of its children.
type Page struct {
	Path string `json:"path"`
	// Fields has names and values.
	Fields   [][2]string `json:"fields"`
	Children []Child     `json:"children"`
	More     bool        `json:"more"`
}

// Child is an entry in a line.
type Child struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Summary string `json:"summary"`
}

// Page leaves out some children at the start, and all after a limit.
func (e Entry) Page(skip, limit int) Page {
	page := Page{Path: e.Path, Fields: [][2]string{}, Children: []Child{}}
	for _, f := range e.fields {
		page.Fields = append(page.Fields, [2]string{f.name, clip(table.Text(f.value))})
	}
	for child := range e.Children() {
		if skip--; skip >= 0 {
			continue
		}
		if page.More = len(page.Children) == limit; page.More {
			break
		}
		page.Children = append(page.Children, Child{child.plainName(), child.Path, clip(pairs(child.summary()))})
	}
	return page
}

func clip(text string) string {
	if len(text) > maxTextBytes {
		return strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
	}
	return text
}

// Health is the worst of the [Conditions] that a partition is in. The worse is the higher.
type Health uint8

// The levels of health. The console's pages know them by these numbers.
const (
	Healthy Health = iota
	NonPreferred
	UnderReplicated
	UnderMinISR
	Offline
	HealthLevels
)

var (
	isOffline         = conditions["offline"]
	isUnderReplicated = conditions["under-replicated"]
	isNonPreferred    = conditions["non-preferred"]
)

// HealthOf judges one partition of a topic.
func HealthOf(img *image.MetadataImage, topic string, p image.Partition) Health {
	switch {
	case isOffline(p, nil):
		return Offline
	case isUnderReplicated(p, nil): // which one below its minimum is too
		if least, _ := minISR(img, topic, p); p.ISR.Len() < least {
			return UnderMinISR
		}
		return UnderReplicated
	case isNonPreferred(p, nil):
		return NonPreferred
	}
	return Healthy
}

// SettingsOf is the entry of a resource's settings, which it need not have.
func SettingsOf(img *image.MetadataImage, resource image.ConfigResource) Entry {
	return settings(slices.Collect(img.Configs().Of(resource)))
}
