// Package grouppb has the records in which groups of the consumer protocol are stored.
package grouppb
