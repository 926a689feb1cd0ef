// Package sealed lets an exported interface gain methods without breaking a program: one that embeds [Interface] can be
// implemented outside this module only by embedding it in turn.
package sealed

// Interface is implemented by [Mark] alone.
type Interface interface{ sealed() }

// Mark is embedded by this module's implementations.
type Mark struct{}

func (Mark) sealed() {}
