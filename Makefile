# Building and testing need only the go command. This is for releases: see docs/install.md.

TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: dist
dist:
	rm -rf dist
	go run ./deploy/dist -o dist $(TARGETS)
