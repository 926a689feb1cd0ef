// Package apipb is the gRPC API that every listener offers to programs.
package apipb

// ClientIDHeader is the key, in a call's metadata, of what the client calls itself. Quotas and causes go by it.
const ClientIDHeader = "balsa-client-id-bin"
