// Package nodepb holds the calls that nodes make to each other. They are served only on the
// controller and inter-broker listeners, after a [Hello].
package nodepb

// Error implements the error interface, so that a refusal can be returned and wrapped.
func (e *Error) Error() string { return e.GetMessage() }
