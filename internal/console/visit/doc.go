// Package visit tests the console as a visitor does, on whole clusters. Beside the console's own tests, these would have
// Go compile everything above the console a second time.
package visit
