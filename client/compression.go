package client

// Compression is a way to compress batches. Readers understand them all.
type Compression int8

// The numbers are Kafka's.
const (
	Uncompressed Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)
