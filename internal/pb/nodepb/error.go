// Package nodepb holds the calls that nodes make to each other. They are served only on the
// controller and inter-broker listeners, after a [Hello].
package nodepb

import "fmt"

// Error implements the error interface, so that a refusal can be returned and wrapped.
func (e *Error) Error() string { return e.GetMessage() }

// Errorf returns a refusal with one of Kafka's error codes.
func Errorf(code int16, format string, args ...any) *Error {
	return &Error{Code: int32(code), Message: fmt.Sprintf(format, args...)}
}
