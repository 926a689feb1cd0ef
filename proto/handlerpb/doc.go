// Package handlerpb has the calls between a broker and a protocol handler in a process of its own.
package handlerpb
