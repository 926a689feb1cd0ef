// Package failure makes errors that are of a kind, without having its words in their text.
package failure

// Of returns an error with this text, which is the kind by errors.Is. The kind may be nil.
func Of(kind error, text string) error { return &failure{kind, text} }

type failure struct {
	kind error
	text string
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.kind }
