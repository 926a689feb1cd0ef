// Package bench measures real processes: balsa beside Apache Kafka, balsa alone with a million partitions,
// and many failovers. docs/benchmarks.md has the commands, the method and the results.
package bench
