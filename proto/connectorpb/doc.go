// Package connectorpb has the calls of a worker to a connector in a process of its own.
package connectorpb
