package mqtt

import "io"

// An input's buffer follows the size of the reads, between these.
const (
	leastBufferBytes = 256
	mostBufferBytes  = 64 << 10
)

// input is a buffered reader that is small for an idle device, and that tells its owner before it waits.
type input struct {
	from io.Reader
	// beforeRead is called when the buffer is used up. Its error is that of the read.
	beforeRead func() error
	// buffer has what the last read has brought, and rest what is left of that.
	buffer, rest []byte
}

func (in *input) fill() error {
	if err := in.beforeRead(); err != nil {
		return err
	}
	switch size := cap(in.buffer); {
	case len(in.buffer) == size && size < mostBufferBytes:
		in.buffer = make([]byte, max(4*size, leastBufferBytes))
	case len(in.buffer) < size/64 && size > leastBufferBytes:
		in.buffer = make([]byte, size/4)
	}
	n, err := io.ReadAtLeast(in.from, in.buffer[:cap(in.buffer)], 1)
	in.buffer = in.buffer[:n]
	in.rest = in.buffer
	return err
}

func (in *input) peek() (byte, error) {
	if len(in.rest) == 0 {
		if err := in.fill(); err != nil {
			return 0, err
		}
	}
	return in.rest[0], nil
}

func (in *input) ReadByte() (byte, error) {
	b, err := in.peek()
	if err == nil {
		in.rest = in.rest[1:]
	}
	return b, err
}

func (in *input) Read(into []byte) (int, error) {
	if _, err := in.peek(); err != nil {
		return 0, err
	}
	n := copy(into, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}
