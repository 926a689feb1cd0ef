package release

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/balsa/balsa/test/internal/fabric"
	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

// image is what the Dockerfile builds.
type image struct {
	root            string
	User            string
	Env             []string
	Cmd, Entrypoint []string
	Volumes         map[string]struct{}
}

// buildImage has Buildah follow the Dockerfile. A local Debian stands in for each image that a stage starts from, and
// this machine's Go and its caches are mounted in it.
func buildImage(t *testing.T) *image {
	s, store := repository(t), t.TempDir()
	s.Export("STORE="+store, "BASE="+installed(t, "debian.tar"), "BUILDAH_ISOLATION=chroot",
		"GOROOT="+goEnv(t, "GOROOT"), "GOCACHE="+goEnv(t, "GOCACHE"), "GOMODCACHE="+goEnv(t, "GOMODCACHE"))
	s.Variables += `set -e; buildah() { command buildah --root "$STORE/root" --runroot "$STORE/run" --storage-driver overlay "$@"; }` + "\n"
	// Buildah's mounts end with the namespace of the script that calls it.
	script := exec.Command("unshare", "--mount", "bash", "-c", s.Variables+`
		base=$(buildah from scratch)
		files=$(buildah mount "$base")
		tar -xf "$BASE" -C "$files"
		: > "$files/etc/resolv.conf"
		buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
		buildah commit -q "$base" debian:bookworm-slim
		golang=$(buildah from --pull-never debian:bookworm-slim)
		buildah config --env PATH=/usr/local/go/bin:/usr/bin:/bin --env GOCACHE=/cache/build --env GOMODCACHE=/cache/mod --env GOPROXY=off "$golang"
		buildah commit -q "$golang" golang:1.26

		buildah build --pull-never --network host -f deploy/Dockerfile -t balsa \
			-v "$GOROOT:/usr/local/go:ro" -v "$GOCACHE:/cache/build" -v "$GOMODCACHE:/cache/mod" .
		buildah inspect --type image balsa > "$STORE/image.json"
		cp -a "$(buildah mount "$(buildah from --pull-never balsa)")" "$STORE/files"`)
	script.Dir = s.Dir
	output, err := script.CombinedOutput()
	require.NoError(t, err, "%s", output)

	var inspected struct{ OCIv1 struct{ Config *image } }
	require.NoError(t, json.Unmarshal([]byte(read(t, store, "image.json")), &inspected))
	inspected.OCIv1.Config.root = filepath.Join(store, "files")
	return inspected.OCIv1.Config
}

// site is a network of containers, which share a hosts file.
type site struct {
	t       *testing.T
	image   *image
	network *fabric.Fabric
	hosts   string
	count   int
}

func newSite(t *testing.T, i *image) *site {
	network, err := fabric.New(77)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, network.Close()) })
	s := &site{t: t, image: i, network: network, hosts: filepath.Join(t.TempDir(), "hosts")}
	require.NoError(t, os.WriteFile(s.hosts, []byte("127.0.0.1 localhost\n"), 0o644))
	return s
}

// container runs commands on the image's files, which are read-only but for its own copies of /tmp and the volumes.
type container struct {
	*site
	name, address, user string
	env                 []string
	// dir has those copies.
	dir       string
	namespace string
	number    int
	// writable are the paths that have such a copy. With mountedTmp, /tmp is a file system of its own.
	writable   []string
	mountedTmp bool
}

func (s *site) add(name string, env ...string) *container {
	s.count++
	host, err := s.network.AddHost(s.count)
	require.NoError(s.t, err)
	c := &container{site: s, name: name, address: host.Address.String(), user: s.image.User, env: env, dir: s.t.TempDir(), number: s.count}
	c.writable = append(slices.Collect(maps.Keys(s.image.Volumes)), "/tmp")
	require.NoError(s.t, host.Do(func() error {
		c.namespace = fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), unix.Gettid())
		return nil
	}))
	(&manual.Shell{T: s.t, Dir: s.image.root}).Run("cp -a --parents -t '" + c.dir + "' ." + strings.Join(c.writable, " ."))
	return c
}

const dataVolume = "/var/lib/kafka/data"

// replace removes a container that has stopped, and returns a new one at another address, with only the old one's data volume.
func (c *container) replace() *container {
	c.network.Impose(fabric.Rule{From: []int{c.number}, To: everyHost}, fabric.Rule{From: everyHost, To: []int{c.number}})
	next := c.add(c.name, c.env...)
	require.NoError(c.t, os.Remove(filepath.Join(next.dir, dataVolume)))
	require.NoError(c.t, os.Rename(filepath.Join(c.dir, dataVolume), filepath.Join(next.dir, dataVolume)))
	return next
}

var everyHost = []int{1, 2, 3, 4, 5, 6}

// publish makes a name resolve to the container, and to no other.
func (c *container) publish(name string) {
	others := regexp.MustCompile(`(?m)^\S+ `+regexp.QuoteMeta(name)+`\n`).ReplaceAllString(read(c.t, c.hosts), "")
	// The file is mounted, so it cannot be replaced, and in use, so it is never emptied. An address never gets shorter.
	file, err := os.OpenFile(c.hosts, os.O_WRONLY, 0)
	require.NoError(c.t, err)
	_, err = fmt.Fprintln(file, others+c.address, name)
	require.NoError(c.t, err)
	require.NoError(c.t, file.Close())
}

// put makes a file appear whole.
func (c *container) put(path, content string, mode os.FileMode) {
	path = filepath.Join(c.dir, path)
	require.NoError(c.t, os.WriteFile(path+".part", []byte(content), mode))
	require.NoError(c.t, os.Rename(path+".part", path))
}

func (c *container) command(args ...string) *exec.Cmd {
	const enter = `set -e
		mount --bind -o ro "$ROOT" "$ROOT"
		for path in $WRITABLE; do mount --bind -o rw "$OWN$path" "$ROOT$path"; done
		if $MOUNTED_TMP; then mount -t tmpfs tmpfs "$ROOT/tmp"; fi
		mount --bind "$HOSTS" "$ROOT/etc/hosts"
		mount --bind /dev/null "$ROOT/dev/null"
		mount -t proc proc "$ROOT/proc"
		echo "$NAME" > /proc/sys/kernel/hostname
		exec "$@"`
	chroot, err := exec.LookPath("chroot")
	require.NoError(c.t, err)
	command := exec.Command("nsenter", slices.Concat(
		[]string{"--net=" + c.namespace, "unshare", "--mount", "--uts", "sh", "-c", enter, "sh", "env", "-i"}, c.image.Env, c.env,
		[]string{chroot, "--userspec=" + c.user, "--groups=", c.image.root}, args)...)
	command.Env = append(os.Environ(),
		"ROOT="+c.image.root, "OWN="+c.dir, "WRITABLE="+strings.Join(c.writable, " "), "HOSTS="+c.hosts, "NAME="+c.name,
		fmt.Sprint("MOUNTED_TMP=", c.mountedTmp))
	return command
}

// start is "docker run", with the image's own command if there are no arguments.
func (c *container) start(args ...string) *procs.Process {
	if args == nil {
		args = c.image.Cmd
	}
	return procs.Spawn(c.t, c.command(slices.Concat(c.image.Entrypoint, args)...))
}

// try is "docker exec".
func (c *container) try(args ...string) (string, error) {
	output, err := c.command(args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", args, err, output)
	}
	return string(output), err
}

func (c *container) run(line string) string {
	c.t.Helper()
	output, err := c.try("sh", "-c", line)
	require.NoError(c.t, err)
	return output
}
