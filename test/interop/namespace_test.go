// Package interop tries balsa with real peers. It runs the commands of the README and the manual as
// they are written, compares balsa's answers with Apache Kafka's, and administers a cluster with
// Kafka's tools and four clients. It needs kcat, a JDK (17 or later), Maven, and Python with venv.
package interop

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/python"
)

const insideVariable = "BALSA_TEST_IN_NAMESPACE"

// TestMain runs the tests in a network namespace of their own, where the README's ports are free.
func TestMain(m *testing.M) {
	if os.Getenv(insideVariable) != "" {
		if err := raiseLoopback(); err != nil {
			log.Fatal(err)
		}
		m.Run()
		return
	}
	if err := errors.Join(kafka.Fetch(), python.Fetch()); err != nil { // out here, where there is a network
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

func raiseLoopback() error {
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), unix.Close(socket))
}
