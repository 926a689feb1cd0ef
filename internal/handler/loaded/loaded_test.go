package loaded_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/testmain"
)

// site is a folder with the echo handler, and the settings of a node that runs it.
type site struct {
	t            *testing.T
	dir, address string
	settings     map[string]string
}

func newSite(t *testing.T) *site {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	s := &site{t: t, dir: t.TempDir(), address: port.Address()}
	s.settings = map[string]string{"balsa.protocols": "kafka, Echo", "balsa.protocols.dir": s.dir, "balsa.protocol.echo.listener": s.address}
	s.write("echo.yaml", s.definition("echo"))
	return s
}

func (s *site) definition(name string) string {
	self, err := os.Executable()
	require.NoError(s.t, err)
	return fmt.Sprintf("name: %s\ncommand: %q\nargs: [%s]\n", name, self, asHandler)
}

func (s *site) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o700))
}

func (s *site) start() *balsatest.Cluster {
	return balsatest.New(s.t, balsatest.Config{Settings: s.settings})
}

type talk struct {
	*net.TCPConn
	t       *testing.T
	answers *bufio.Reader
}

func (s *site) dial() talk {
	conn, err := net.Dial("tcp", s.address)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return talk{conn.(*net.TCPConn), s.t, bufio.NewReader(conn)}
}

// ask returns "" if the connection ends instead.
func (c talk) ask(line string) string {
	_, _ = fmt.Fprintln(c, line)
	answer, _ := c.answers.ReadString('\n')
	return strings.TrimSpace(answer)
}

func (c talk) pid() int {
	pid, err := strconv.Atoi(c.ask("pid"))
	require.NoError(c.t, err)
	return pid
}

func awaitLog(t *testing.T, c *balsatest.Cluster, text string, count int) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Count(c.Log(), text) >= count }, time.Minute, 5*time.Millisecond, text)
}

func metric(t *testing.T, c *balsatest.Cluster, name string) float64 {
	families, err := c.Node(1).Metrics().Gather()
	require.NoError(t, err)
	for _, family := range families {
		if m := family.Metric[0]; family.GetName() == name {
			return m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return -1
}

func TestALoadedHandlersWholeLife(t *testing.T) {
	t.Setenv("KAFKA_SSL_KEY_PASSWORD", "hunter2")
	s := newSite(t)
	s.settings["balsa.protocol.other.password"], s.settings["delegation.token.secret.key"] = "hunter2", "hunter2"
	s.write("broken.yaml", "name: [")
	s.write("kafka.yaml", s.definition("kafka"))
	c := s.start()
	assert.Regexp(t, `level=WARN msg="ignoring a broken definition.*broken.yaml`, c.Log())
	assert.Regexp(t, `level=WARN msg="ignoring a definition that has the name of a built-in.*kafka.yaml`, c.Log())
	assert.Regexp(t, `level=WARN msg="ignoring the keys of protocol handlers.*: balsa.protocol.other.password"`, c.Log())
	registered, _ := c.Node(1).Image().Cluster().Broker(1)
	assert.Contains(t, registered.Protocols, image.Protocol{Name: "echo", Data: "at " + s.address})

	first, slow := s.dial(), s.dial()
	assert.Equal(t, fmt.Sprint("User:ANONYMOUS ECHO ", first.LocalAddr(), " ", s.address), first.ask("who"))
	knows := first.ask("knows")
	assert.NotContains(t, knows, "hunter2")
	sockets := regexp.MustCompile(`PLUGIN_UNIX_SOCKET_DIR=(\S+)`).FindStringSubmatch(knows)[1]
	info, err := os.Stat(sockets)
	require.NoError(t, err)
	assert.EqualValues(t, 0o700, info.Mode().Perm())
	pid := first.pid()
	require.NoError(t, first.CloseWrite())
	rest, err := io.ReadAll(first.answers)
	require.NoError(t, err)
	assert.Equal(t, "goodbye\n", string(rest), "to a client that has only stopped sending")

	require.Equal(t, "begun", slow.ask("slow"))
	stopped := make(chan error)
	go func() { stopped <- c.Node(1).Stop() }()
	rest, _ = io.ReadAll(slow.answers)
	assert.Len(t, rest, 1<<20+1, "the answer that was in hand")
	require.NoError(t, <-stopped)
	assert.Equal(t, []string{"step initialize", "step start", "step drain", "step close"}, regexp.MustCompile(`step \w+`).FindAllString(c.Log(), -1))
	assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	assert.NoDirExists(t, sockets)
}

func TestAHandlerThatDiesIsStartedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	poison := filepath.Join(s.dir, "poison")
	s.settings["balsa.protocol.echo.poison"] = poison
	c := s.start()
	admin, old := kafkatest.Dial(t, c.Node(1).Address()), s.dial()
	require.NoError(t, syscall.Kill(old.pid(), syscall.SIGKILL))
	awaitLog(t, c, "signal: killed", 1)
	assert.Empty(t, old.ask("hello"))
	awaitLog(t, c, "the handler is running", 2)

	s.write("poison", "")
	assert.Empty(t, s.dial().ask("panic"))
	awaitLog(t, c, `exit status 2, after printing \"panic: as asked`, 1)
	awaitLog(t, c, `will keep trying" node=1 handler=echo error="no start today"`, 1)
	assert.Zero(t, metric(t, c, "balsa_handler_up"))
	require.NoError(t, admin.CreateTopic(t.Context(), "orders", 1, 1), "the broker carries on")

	require.NoError(t, os.Remove(poison))
	awaitLog(t, c, "the handler is running", 3)
	assert.Equal(t, "hello", s.dial().ask("hello"))
	assert.Equal(t, []float64{1, 2}, []float64{metric(t, c, "balsa_handler_up"), metric(t, c, "balsa_handler_restarts_total")})
}

func TestLongAHandlerThatFreezesIsStartedAgain(t *testing.T) {
	testmain.NeedsLong(t, "it waits for a ping to time out")
	t.Parallel()
	s := newSite(t)
	c := s.start()
	frozen := s.dial().pid()
	require.NoError(t, syscall.Kill(frozen, syscall.SIGSTOP))
	awaitLog(t, c, "the handler is running", 2)
	assert.NotEqual(t, frozen, s.dial().pid())
	assert.ErrorIs(t, syscall.Kill(frozen, 0), syscall.ESRCH)
}

func TestAHandlerThatCannotRunStopsTheStart(t *testing.T) {
	t.Parallel()
	set := func(key, value string) func(*site) { return func(s *site) { s.settings[key] = value } }
	script := func(text string) func(*site) {
		return func(s *site) { s.write("echo.yaml", fmt.Sprintf("name: echo\ncommand: /bin/sh\nargs: [-c, %q]", text)) }
	}
	for want, spoil := range map[string]func(*site){
		`the mqqt handler, .* no .yaml file in \S+ has that name; there are: kafka, mqtt, echo$`: set("balsa.protocols", "kafka,mqqt"),

		"not among those that are built in .kafka, mqtt.; set balsa.protocols.dir": set("balsa.protocols.dir", ""),
		"balsa.protocols.dir cannot be read: .*no such file":                       set("balsa.protocols.dir", "nowhere"),
		"names of at most 32 letters":                                              set("balsa.protocols", "kafka echo"),
		"a handler's keys are balsa.protocol.NAME.KEY":                             set("balsa.protocols.echo.listener", ""),
		"it has no setting balsa.protocol.kafka.port":                              set("balsa.protocol.kafka.port", "1"),
		"the echo handler: no initialize today":                                    set("balsa.protocol.echo.fail", "initialize"),
		"the echo handler: no start today":                                         set("balsa.protocol.echo.fail", "start"),
		`died by the time of Initialize; .*"panic: died in initialize`:             set("balsa.protocol.echo.die", "initialize"),
		`died by the time of Start; .*"panic: died in start`:                       set("balsa.protocol.echo.die", "start"),
		`its listener "echo" has no address`:                                       set("balsa.protocol.echo.listener", ""),
		`no greeting; it ended with .*, after printing "no luck"`:                  script("echo no luck >&2; exit 3"),
		`has not answered as a protocol handler does: it printed "hello"`:          script("echo hello; sleep 600"),

		`echo.yaml: line 1: "nome" is none of`: func(s *site) { s.write("echo.yaml", "nome: echo") },
		"echo.yaml and .*echo.yml define it":   func(s *site) { s.write("echo.yml", s.definition("echo")) },
		"this file is broken: .*other.yaml": func(s *site) {
			s.write("echo.yaml", s.definition("ohce"))
			s.write("other.yaml", "name: echo: x")
		},
		`does not accept the protocol "other"`: func(s *site) {
			s.write("other.yaml", s.definition("other"))
			s.settings["balsa.protocols"] = "kafka,echo,other"
		},
		"cannot be run: exec format error": func(s *site) { s.write("echo.yaml", "name: echo\ncommand: echo.yaml") },
		"the echo handler: listener ECHO: the port of .* is in use": func(s *site) {
			holder, err := net.Listen("tcp", s.address)
			require.NoError(s.t, err)
			s.t.Cleanup(func() { _ = holder.Close() })
		},
	} {
		t.Run("", func(t *testing.T) {
			s := newSite(t)
			spoil(s)
			_, err := balsatest.Start(balsatest.Config{Settings: s.settings})
			require.Error(t, err, want)
			assert.Regexp(t, "(?m)"+want, err.Error())
		})
	}
}
