package mqtt

import "sync"

// tasks owns the goroutines that a connection has for a while beside its reader. Its mu is the last to be taken.
type tasks struct {
	mu      sync.Mutex
	running sync.WaitGroup
	ended   bool
	// sending says that the sender runs, and again that there has been news since it last looked.
	sending, again bool
}

// begin reports whether the caller may do a task, after which it must call running.Done.
func (t *tasks) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		t.running.Add(1)
	}
	return !t.ended
}

// wakeSender has send called once more, and never twice at a time.
func (t *tasks) wakeSender(send func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.again = true; t.sending || t.ended {
		return
	}
	t.sending = true
	t.running.Go(func() {
		for t.goOn() {
			send()
		}
	})
}

func (t *tasks) goOn() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sending, t.again = t.again && !t.ended, false
	return t.sending
}

// end waits for the tasks, and lets no more begin.
func (t *tasks) end() {
	t.mu.Lock()
	t.ended = true
	t.mu.Unlock()
	t.running.Wait()
}

// aside does rare and deep work on a goroutine of its own, and waits for that. The reader's stack is most of what an idle device costs,
// and would be slow to shrink again.
func aside(work func() error) (err error) {
	var done sync.WaitGroup
	done.Go(func() { err = work() })
	done.Wait()
	return err
}
