// Package publisher holds what a node does with each new image. Each publisher implements
// [loader.MetadataPublisher], and turns a delta into calls on a small interface, so that the code
// behind that interface never sees a record or a snapshot.
//
// A broker installs the cache first, because the others may read from it, then the configs, the
// replicas, and last the coordinators, whose state lives in those replicas.
package publisher

import (
	"sync/atomic"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
)

// MetadataCache holds the last image published, for any number of goroutines to read without a lock.
type MetadataCache struct {
	current atomic.Pointer[cached]
}

type cached struct {
	image    *image.MetadataImage
	replaced chan struct{}
}

var _ loader.MetadataPublisher = (*MetadataCache)(nil)

// NewMetadataCache returns a cache that holds the empty image.
func NewMetadataCache() *MetadataCache {
	c := &MetadataCache{}
	c.current.Store(&cached{image.Empty(), make(chan struct{})})
	return c
}

// Image returns the last image published, or the empty image before the first. Call it once for
// each request, so that the whole answer comes from one position of the log.
func (c *MetadataCache) Image() *image.MetadataImage { return c.current.Load().image }

// Watch returns the image, and a channel that closes when the next is published.
func (c *MetadataCache) Watch() (*image.MetadataImage, <-chan struct{}) {
	current := c.current.Load()
	return current.image, current.replaced
}

// Name implements [loader.MetadataPublisher].
func (*MetadataCache) Name() string { return "cache" }

// OnMetadataUpdate implements [loader.MetadataPublisher].
func (c *MetadataCache) OnMetadataUpdate(_ *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	close(c.current.Swap(&cached{img, make(chan struct{})}).replaced)
	return nil
}
