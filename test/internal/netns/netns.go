// Package netns runs a package's tests in a network namespace of their own, where every port is free and nothing
// else can be reached.
package netns

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const insideVariable = "BALSA_TEST_IN_NAMESPACE"

// Main is a TestMain. It calls fetch first, while there is still a network.
func Main(m *testing.M, fetch func() error) {
	if os.Getenv(insideVariable) != "" {
		if err := Raise("lo"); err != nil {
			log.Fatal(err)
		}
		m.Run()
		return
	}
	if err := fetch(); err != nil {
		log.Fatal(err)
	}
	inside := exec.Command(os.Args[0], os.Args[1:]...)
	inside.Env, inside.Stdout, inside.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if uid := os.Getuid(); uid != 0 {
		inside.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		inside.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
		inside.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	if err := inside.Run(); err != nil {
		log.Fatal("running the tests in a network namespace: ", err)
	}
}

// Raise brings up a device in the calling thread's namespace.
func Raise(device string) error {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return Control(unix.SIOCSIFFLAGS, request)
}

// Control changes a device in the calling thread's namespace.
func Control(operation uint, request *unix.Ifreq) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlIfreq(socket, operation, request), unix.Close(socket))
}
