// Package sessionpb has the records in which MQTT's sessions are stored.
package sessionpb
