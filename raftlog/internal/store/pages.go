package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"

	"github.com/balsa/balsa/raftlog/internal/frame"
)

// The parts of bbolt's file format that are checked here. Numbers are in the machine's byte order.
//
//	page:           id (8 bytes), kind (2), elements (2), further pages (4), the elements, their keys and values
//	branch element: distance to its key (4), key size (4), child page (8)
//	leaf element:   is a bucket (4), distance to its key (4), key size (4), value size (4)
//	bucket:         root page (8), sequence (8), and if the root is 0, a leaf page
const (
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	branchPage       = 1
	leafPage         = 2
)

var native = binary.NativeEndian

// pages checks a bbolt file before bbolt may follow a pointer in it. bbolt has checksums on its two
// meta pages alone. It meets other damage with an endless loop, or with a panic or a wild read on a
// goroutine of its own, where nothing can catch it.
type pages struct {
	file        *os.File
	size, count uint64
	root        uint64
	used        map[uint64]bool
}

// readMeta insists that both meta pages are sound. bbolt itself falls back on the older one without
// a word, which forgets the last entry or the last vote.
func readMeta(file *os.File) (*pages, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	const sizeAt, rootAt, countAt, transactionAt, checksumAt = 8, 16, 40, 48, 56
	p := &pages{file: file, used: map[uint64]bool{}}
	var newest uint64
	for id := range uint64(2) {
		meta := make([]byte, checksumAt+8)
		if _, err := file.ReadAt(meta, int64(id*p.size+pageHeaderSize)); err != nil {
			return nil, asDamage(fmt.Errorf("reading meta page %d of %s: %w", id, dbName, err))
		}
		sum := fnv.New64a()
		_, _ = sum.Write(meta[:checksumAt])
		if sum.Sum64() != native.Uint64(meta[checksumAt:]) {
			return nil, fmt.Errorf("%w: meta page %d of %s is wrong", frame.ErrDamaged, id, dbName)
		}
		p.size = uint64(native.Uint32(meta[sizeAt:]))
		if transaction := native.Uint64(meta[transactionAt:]); transaction >= newest {
			newest, p.root, p.count = transaction, native.Uint64(meta[rootAt:]), native.Uint64(meta[countAt:])
		}
	}
	if p.count*p.size > uint64(info.Size()) {
		return nil, fmt.Errorf("%s: %w", dbName, frame.ErrTorn)
	}
	return p, nil
}

// subtree says what may be found below a pointer: keys from low up to high (nil is no bound), whose
// values are either all buckets or none.
type subtree struct {
	low, high []byte
	buckets   bool
}

// check visits every page that is in use.
func (p *pages) check() error { return p.visit(p.root, subtree{buckets: true}) }

func (p *pages) visit(id uint64, within subtree) error {
	page, err := p.read(id)
	if err == nil {
		err = p.checkPage(page, within)
	}
	if err != nil {
		return fmt.Errorf("page %d: %w", id, err)
	}
	return nil
}

func (p *pages) read(id uint64) ([]byte, error) {
	if id < 2 || id >= p.count {
		return nil, errors.New("there is no such page")
	}
	header := make([]byte, pageHeaderSize)
	if _, err := p.file.ReadAt(header, int64(id*p.size)); err != nil {
		return nil, err
	}
	end := id + 1 + uint64(native.Uint32(header[12:]))
	if native.Uint64(header) != id || end > p.count {
		return nil, errors.New("its header is wrong")
	}
	for part := id; part < end; part++ {
		if p.used[part] {
			return nil, errors.New("it is used twice")
		}
		p.used[part] = true
	}
	page := make([]byte, (end-id)*p.size)
	_, err := p.file.ReadAt(page, int64(id*p.size))
	return page, err
}

func (p *pages) checkPage(page []byte, within subtree) error {
	elements, err := splitPage(page)
	if err != nil {
		return err
	}
	for i, e := range elements {
		below := subtree{low: e.key, high: within.high, buckets: within.buckets}
		if i+1 < len(elements) {
			below.high = elements[i+1].key
		}
		switch {
		case bytes.Compare(e.key, within.low) < 0 || below.high != nil && bytes.Compare(e.key, below.high) >= 0:
			err = errors.New("its keys are out of order")
		case e.branch:
			err = p.visit(e.child, below)
		case e.bucket != within.buckets:
			err = errors.New("a value and a bucket are mixed up")
		case e.bucket:
			err = p.checkBucket(e.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pages) checkBucket(value []byte) error {
	if len(value) < bucketHeaderSize {
		return errors.New("a bucket is too short")
	}
	root, inline := native.Uint64(value), value[bucketHeaderSize:]
	switch {
	case root != 0 && len(inline) == 0:
		return p.visit(root, subtree{})
	case root == 0 && len(inline) >= pageHeaderSize && native.Uint16(inline[8:]) == leafPage:
		return p.checkPage(inline, subtree{})
	}
	return errors.New("a bucket is malformed")
}

type element struct {
	key, value     []byte
	branch, bucket bool
	child          uint64
}

// splitPage relies on keys and values being packed right behind the elements, which also exposes a
// wrong count of those.
func splitPage(page []byte) ([]element, error) {
	kind, count := native.Uint16(page[8:]), uint64(native.Uint16(page[10:]))
	next := pageHeaderSize + count*elementSize
	if next > uint64(len(page)) || kind != leafPage && (kind != branchPage || count == 0) {
		return nil, errors.New("its header is wrong")
	}
	elements := make([]element, count)
	for i := range elements {
		e, at := &elements[i], uint64(pageHeaderSize+i*elementSize)
		field := func(n uint64) uint64 { return uint64(native.Uint32(page[at+4*n:])) }
		distance, keySize, valueSize := field(1), field(2), field(3)
		if e.branch = kind == branchPage; e.branch {
			distance, keySize, valueSize, e.child = field(0), field(1), 0, native.Uint64(page[at+8:])
		} else {
			e.bucket = field(0)&1 != 0
		}
		if at+distance != next || keySize == 0 || next+keySize+valueSize > uint64(len(page)) {
			return nil, fmt.Errorf("element %d is out of place", i)
		}
		e.key, e.value = page[next:][:keySize], page[next+keySize:][:valueSize]
		next += keySize + valueSize
	}
	return elements, nil
}
