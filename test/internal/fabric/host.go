package fabric

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/balsa/balsa/test/internal/netns"
)

// Host is a network namespace. It outlasts the processes in it, so a dial to one that has died is refused.
type Host struct {
	Address netip.Addr
	device  *os.File
	work    chan func()
}

// serve keeps a thread for the host. That is never unlocked, so it ends with the goroutine.
func (h *Host) serve(closed <-chan struct{}) {
	runtime.LockOSThread()
	for {
		select {
		case <-closed:
			return
		case job := <-h.work:
			job()
		}
	}
}

// Do calls a function in the host's namespace, where its sockets and the processes that it starts stay.
func (h *Host) Do(job func() error) error {
	done := make(chan error)
	h.work <- func() { done <- job() }
	return <-done
}

// isolate moves the calling thread into a new namespace.
func (h *Host) isolate() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	if err := netns.Raise("lo"); err != nil {
		return err
	}
	return h.plugIn()
}

// plugIn gives the calling thread's namespace a device with the host's address.
func (h *Host) plugIn() error {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	request, err := unix.NewIfreq("fabric%d") // the kernel fills in a number
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err == nil {
		err = h.configure(request)
	}
	if err != nil {
		return fmt.Errorf("making a TUN device for %s: %w", h.Address, errors.Join(err, unix.Close(fd)))
	}
	h.device = os.NewFile(uintptr(fd), request.Name())
	return nil
}

func (h *Host) configure(device *unix.Ifreq) error {
	device.SetUint32(mtu)
	return errors.Join(
		netns.Control(unix.SIOCSIFMTU, device),
		device.SetInet4Addr(h.Address.AsSlice()), netns.Control(unix.SIOCSIFADDR, device),
		device.SetInet4Addr([]byte{255, 255, 255, 0}), netns.Control(unix.SIOCSIFNETMASK, device),
		netns.Raise(device.Name()))
}
