package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/spec"
)

// A module is records with the keys "1/DIGEST/0", "1/DIGEST/1" and so on, of which the first number is the format's version. All but the
// last have chunkBytes. Those of an upload that has failed may lie between them.
const chunkBytes = 512 << 10

func chunkKey(digest string, index int) []byte { return fmt.Appendf(nil, "1/%s/%d", digest, index) }

// Upload stores the module that a function names, and returns the offset at which it begins.
func Upload(ctx context.Context, client *kgo.Client, f image.Function, module io.Reader) (first int64, err error) {
	_, err = Ensure(ctx, client, spec.CodeTopic(f), 1, map[string]*string{
		"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1"), "segment.bytes": new("16777216"), "max.message.bytes": new("1048588"),
	})
	if err != nil {
		return 0, err
	}
	// Nothing is stored until all is known to be right, since a wrong chunk would spoil a later upload of that digest.
	whole, err := io.ReadAll(io.LimitReader(module, spec.MaxWasmBytes+1))
	switch digest := sha256.Sum256(whole); {
	case err != nil:
		return 0, err
	case len(whole) > spec.MaxWasmBytes:
		return 0, fmt.Errorf("the module has more than %d MiB", spec.MaxWasmBytes>>20)
	case hex.EncodeToString(digest[:]) != f.Wasm:
		return 0, fmt.Errorf("the %d bytes that came as the module do not have the digest that the spec names", len(whole))
	}
	var chunks []*kgo.Record
	for at := 0; at <= len(whole); at += chunkBytes {
		chunks = append(chunks, &kgo.Record{Topic: spec.CodeTopic(f), Key: chunkKey(f.Wasm, len(chunks)), Value: whole[at:min(at+chunkBytes, len(whole))]})
	}
	if err := client.ProduceSync(ctx, chunks...).FirstErr(); err != nil {
		return 0, fmt.Errorf("storing the module in %s: %w", spec.CodeTopic(f), err)
	}
	return chunks[0].Offset, nil
}

// DropCodeBefore deletes the modules that an upload has replaced.
func DropCodeBefore(ctx context.Context, client *kgo.Client, f image.Function, offset int64) error {
	var before kadm.Offsets
	before.AddOffset(spec.CodeTopic(f), 0, offset, -1)
	responses, err := kadm.NewClient(client).DeleteRecords(ctx, before)
	return cmp.Or(err, responses.Error())
}

// Download writes a function's module, and fails if that is not what its digest says.
func (c Cluster) Download(ctx context.Context, f image.Function, to io.Writer) error {
	client, err := c.Dial(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{spec.CodeTopic(f): {0: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := Describe(ctx, client, spec.CodeTopic(f)); err != nil {
		return err
	}
	digest := sha256.New()
	for index := 0; index*chunkBytes <= spec.MaxWasmBytes; {
		fetches := client.PollRecords(ctx, 1)
		if err := FetchError(fetches); err != nil {
			return fmt.Errorf("fetching chunk %d of the module: %w", index, err)
		}
		for record := range fetches.RecordsAll() {
			if !bytes.Equal(record.Key, chunkKey(f.Wasm, index)) {
				continue
			}
			if _, err := io.MultiWriter(digest, to).Write(record.Value); err != nil {
				return err
			}
			if index++; len(record.Value) == chunkBytes {
				continue
			} else if hex.EncodeToString(digest.Sum(nil)) != f.Wasm {
				return errDamaged
			}
			return nil
		}
	}
	return errDamaged
}

var errDamaged = errors.New("the stored module does not match its digest; update the function with a module built anew")
