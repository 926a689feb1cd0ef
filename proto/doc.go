// Package proto holds balsa's schemas, under balsa/, and the code generated from them:
//
//   - metadatapb: the records of the metadata log, as they are stored and streamed.
//   - apipb: the gRPC API that every listener offers to programs.
//   - handlerpb: the calls between a broker and a protocol handler in a process of its own.
//   - connectorpb: the calls of a worker to a connector in a process of its own.
//
// The schemas of the calls between nodes, and of stored groups and MQTT sessions, are here too. Their
// code is in internal/pb, since no other program needs it.
//
// Stored data and adjacent releases depend on the field numbers: add fields, and never renumber
// or reuse one.
package proto

//go:generate go tool -modfile=../tools/go.mod buf generate
