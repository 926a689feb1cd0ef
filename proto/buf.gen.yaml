version: v2
plugins:
  - local: [go, tool, -modfile=../tools/go.mod, protoc-gen-go]
    out: ..
    opt: module=github.com/balsa/balsa
  - local: [go, tool, -modfile=../tools/go.mod, protoc-gen-go-grpc]
    out: ..
    opt: module=github.com/balsa/balsa
