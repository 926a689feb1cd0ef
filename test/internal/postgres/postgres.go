// Package postgres runs a real PostgreSQL, from Debian's package, for the length of a test.
package postgres

import (
	"context"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

const patience = time.Minute

// The user postgres needs no password, and every other does.
const access = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"

// Server is one PostgreSQL on loopback, without TLS, with the user and the database postgres.
type Server struct {
	// Address is HOST:PORT.
	Address string
	// Bin is the folder that has psql.
	Bin string

	dir     string
	account *syscall.Credential
	process *os.Process
	ended   chan struct{}
}

// Start returns a server that takes connections. It stops with the test, and dies with the process.
func Start(t testing.TB) *Server {
	t.Helper()
	return StartAt(t, "127.0.0.1:0")
}

// StartAt is Start with a given address.
func StartAt(t testing.TB, address string) *Server {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	require.NotEmpty(t, found, "PostgreSQL is missing: apt-get install postgresql")
	dir, err := os.MkdirTemp("", "balsa-postgres") //nolint:usetesting // another user cannot reach into t.TempDir
	require.NoError(t, err)
	s := &Server{Bin: filepath.Dir(found[len(found)-1]), dir: dir, account: account(t)}
	t.Cleanup(func() {
		s.Stop(t)
		require.NoError(t, os.RemoveAll(dir))
	})
	if s.account != nil {
		require.NoError(t, os.Chown(dir, int(s.account.Uid), int(s.account.Gid)))
	}
	output, err := s.command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data", "pg_hba.conf"), []byte(access), 0o600))
	for range 5 { // another process may take the port first
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		s.Address = listener.Addr().String()
		require.NoError(t, listener.Close())
		if s.launch(t) {
			return s
		}
	}
	require.FailNow(t, "PostgreSQL does not start", s.log())
	return nil
}

// rootInNameOnly reports whether this is a user namespace that has no other user.
func rootInNameOnly() bool {
	users, _ := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(users))
	return len(fields) == 3 && fields[0] == "0" && fields[2] == "1"
}

// account is whom to run as in place of root, which PostgreSQL refuses.
func account(t testing.TB) *syscall.Credential {
	if os.Geteuid() != 0 || rootInNameOnly() {
		return nil
	}
	found, err := user.Lookup("postgres")
	if err != nil {
		found, err = user.Lookup("nobody")
	}
	require.NoError(t, err)
	uid, err := strconv.ParseUint(found.Uid, 10, 32)
	require.NoError(t, err)
	gid, err := strconv.ParseUint(found.Gid, 10, 32)
	require.NoError(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.Bin, name), append(args, "-D", filepath.Join(s.dir, "data"))...)
	// At SIGQUIT it ends its children and frees its shared memory, which SIGKILL would leave behind.
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.account, Pdeathsig: syscall.SIGQUIT}
	if rootInNameOnly() { // a namespace within it gives that user another number
		renamed := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 0, Size: 1}}
		command.SysProcAttr.Cloneflags, command.SysProcAttr.UidMappings, command.SysProcAttr.GidMappings = syscall.CLONE_NEWUSER, renamed, renamed
	}
	return command
}

func (s *Server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

// launch reports whether the server has come up.
func (s *Server) launch(t testing.TB) bool {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	host, port, _ := net.SplitHostPort(s.Address)
	command := s.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "fsync=off", "-c", "shared_buffers=32MB")
	command.Stdout, command.Stderr = log, log
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		runtime.LockOSThread() // Pdeathsig goes by the thread
		defer runtime.UnlockOSThread()
		started <- command.Start()
		_ = command.Wait() // the log says why
	}()
	require.NoError(t, <-started)
	s.process, s.ended = command.Process, ended
	for deadline := time.Now().Add(patience); !strings.Contains(s.log(), "ready to accept connections"); {
		select {
		case <-ended:
			return false
		case <-time.After(20 * time.Millisecond):
			require.True(t, time.Now().Before(deadline), "PostgreSQL is not ready:\n%s", s.log())
		}
	}
	return true
}

// Stop ends all connections and keeps the data. It may be called twice.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	if s.process == nil {
		return
	}
	_ = s.process.Signal(syscall.SIGINT) // it may have ended
	select {
	case <-s.ended:
	case <-time.After(patience):
		t.Errorf("PostgreSQL does not stop (killing it: %v):\n%s", s.process.Kill(), s.log())
	}
	s.process = nil
}

// Restart stops the server if it runs, and starts it at the same address.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	require.True(t, s.launch(t), "PostgreSQL does not start again:\n%s", s.log())
}

// Exec runs statements as the user postgres.
func (s *Server) Exec(t testing.TB, sql string) {
	t.Helper()
	s.Rows(t, sql)
}

// Rows runs statements, and returns their rows as text, with "NULL" for a null.
func (s *Server) Rows(t testing.TB, sql string) (rows [][]string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, "postgres://postgres@"+s.Address+"/postgres?sslmode=disable")
	require.NoError(t, err)
	defer func() { _ = conn.Close(ctx) }()
	results := conn.Exec(ctx, sql)
	for results.NextResult() {
		for result := results.ResultReader(); result.NextRow(); {
			var row []string
			for _, value := range result.Values() {
				if value == nil {
					value = []byte("NULL")
				}
				row = append(row, string(value))
			}
			rows = append(rows, row)
		}
	}
	require.NoError(t, results.Close(), sql)
	return rows
}
