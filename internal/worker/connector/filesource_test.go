package connector_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/worker/connector"
)

const maxLine = 512 << 10

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	require.NoError(t, err)
	_, err = file.WriteString(text)
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

func content(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func newLog(t *testing.T) string {
	t.Parallel()
	return filepath.Join(t.TempDir(), "log")
}

func beside(path string) connector.Policy {
	return connector.Policy{Dirs: []string{filepath.Dir(path)}}
}

func follow(t *testing.T, path string, positions map[string][]byte) *reader {
	t.Helper()
	return openSource(t, beside(path), "file", with(texts{"path": path}), positions)
}

// shift frees the name log.1, as logrotate does.
func shift(t *testing.T, path string) {
	for n := 12; n > 0; n-- {
		if err := os.Rename(fmt.Sprint(path, ".", n), fmt.Sprint(path, ".", n+1)); err != nil {
			require.ErrorIs(t, err, os.ErrNotExist)
		}
	}
}

func rename(t *testing.T, path string) {
	shift(t, path)
	require.NoError(t, os.Rename(path, path+".1"))
}

func copyTruncate(t *testing.T, path string) {
	shift(t, path)
	appendTo(t, path+".1", content(t, path))
	require.NoError(t, os.Truncate(path, 0))
}

func TestFileSourceGivesWholeLines(t *testing.T) {
	path := newLog(t)
	r := follow(t, path, nil)
	r.expectNothing()
	assert.Contains(t, r.log.String(), "waiting for the file")
	appendTo(t, path, "one\n\ntwo\r\nthr")
	r.expect("one", "", "two")
	r.expectNothing()
	appendTo(t, path, "ee\r")
	r.expectNothing()
	appendTo(t, path, "\n\xff\x00\n")
	r.expect("three", "\xff\x00")
}

func TestFileSourceCutsLongLines(t *testing.T) {
	path := newLog(t)
	lines := []string{"short", strings.Repeat("a", 2*maxLine+5), strings.Repeat("b", maxLine), strings.Repeat("c", maxLine-1), strings.Repeat("d", maxLine-1) + "\rd", "end"}
	appendTo(t, path, strings.Join(lines, "\r\n")+"\r\n")
	var joined string
	for _, e := range follow(t, path, nil).take(11) {
		assert.LessOrEqual(t, len(e.Value), maxLine)
		if joined += string(e.Value); len(e.Headers) == 0 {
			require.Zero(t, strings.Compare(lines[0], joined), "%d bytes for %d", len(joined), len(lines[0]))
			lines, joined = lines[1:], ""
		} else {
			assert.Equal(t, "balsa.continued", e.Headers[0].Key)
		}
	}
	assert.Empty(t, lines)
}

func TestFileSourceResumesAfterAnyLine(t *testing.T) {
	path := newLog(t)
	lines := []string{"one", strings.Repeat("two", 200), "", "four", "five"}
	appendTo(t, path, strings.Join(lines, "\n")+"\n")
	r := follow(t, path, nil)
	for i, e := range r.take(5)[:4] {
		follow(t, path, map[string][]byte{e.Cursor: e.Position}).expect(lines[i+1:]...)
	}
	appendTo(t, path, "six\n")
	openSource(t, beside(filepath.Dir(path)), "file", with(texts{"path": path}), r.positions).expect("six") // a wider folder is allowed now

	source, err := newSource(t, beside(path), "file", with(texts{"path": path}))
	require.NoError(t, err)
	assert.ErrorContains(t, source.Open(t.Context(), map[string][]byte{path: {9}}), "no format that this release knows")
}

func TestFileSourceFollowsRotation(t *testing.T) {
	for name, rotate := range map[string]func(*testing.T, string){"rename": rename, "copytruncate": copyTruncate} {
		for _, stopped := range []bool{false, true} {
			for _, times := range []int{1, 3} {
				t.Run(fmt.Sprintf("%s,stopped=%t,times=%d", name, stopped, times), func(t *testing.T) {
					path := newLog(t)
					appendTo(t, path, "before the source's time\n")
					rotate(t, path)
					appendTo(t, path, "first\n")
					r := follow(t, path, nil)
					r.expect("first")
					appendTo(t, path, "unread\nunfinished")
					want := []string{"unread", "unfinished"}
					for i := range times {
						rotate(t, path)
						want = append(want, fmt.Sprint("longer than what was read ", i))
						appendTo(t, path, want[len(want)-1]+"\n")
					}
					if stopped {
						r = follow(t, path, r.positions)
					}
					r.expect(want...)
					r.expectNothing()
					appendTo(t, path, "last\n")
					follow(t, path, r.positions).expect("last")
					assert.Empty(t, r.log.String())
				})
			}
		}
	}
}

func TestFileSourceOrdersFilesOfOneAgeByName(t *testing.T) {
	for _, endings := range [][]string{{".11", ".10", ".9", ".1"}, {"-20260101", "-20260102", "-20260110", "-20260201"}} {
		t.Run(endings[0], func(t *testing.T) {
			path, age := newLog(t), time.Now().Add(-time.Hour)
			appendTo(t, path, "first\n")
			r := follow(t, path, nil)
			r.expect("first")
			require.NoError(t, os.Rename(path, path+endings[1]))
			for _, ending := range endings {
				appendTo(t, path+ending, ending+"\n")
				require.NoError(t, os.Chtimes(path+ending, age, age))
			}
			appendTo(t, path+".2.gz", "compressed\n")
			appendTo(t, path+"2", "another log\n")
			require.NoError(t, os.Mkdir(path+".3", 0o777))
			r.expect(endings[1:]...) // though nothing has the path itself
			r.expectNothing()
		})
	}
}

func TestFileSourceStaysWithAWriterThatHasNotReopened(t *testing.T) {
	path := newLog(t)
	appendTo(t, path, "one\ntw")
	r := follow(t, path, nil)
	r.expect("one")
	rename(t, path)
	appendTo(t, path, "")
	r.expectNothing()
	appendTo(t, path+".1", "o\n")
	require.NoError(t, os.Remove(path+".1")) // as compressing it does
	appendTo(t, path, "three\n")
	r.expect("two", "three")
}

func TestFileSourceWarnsOfAFileThatIsGone(t *testing.T) {
	path := newLog(t)
	appendTo(t, path, "one\n")
	r := follow(t, path, nil)
	r.expect("one")
	require.NoError(t, os.WriteFile(path, []byte("two\nthree\n"), 0o666))
	for _, r := range []*reader{follow(t, path, r.positions), r} {
		r.expect("two", "three")
		assert.Contains(t, r.log.String(), "is gone")
	}
}

func TestFileSourceHasOneInstance(t *testing.T) {
	path, setup := newLog(t), with(texts{"path": "log"})
	setup.Instances = 2
	_, err := newSource(t, beside(path), "file", setup)
	assert.ErrorContains(t, err, "parallelism must be 1")
}
