package recovery

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/proto/metadatapb"
)

func holding(secrets ...image.Config) *image.MetadataImage {
	b := image.NewBuilder(image.Empty())
	for _, secret := range secrets {
		b.Put(secret)
	}
	return b.Build(image.MetadataProvenance{})
}

func secret(key, value string, id byte) image.Config {
	return image.Config{Resource: image.ConfigResource{Type: image.ResourceBroker, Name: "4"}, Key: key, Value: value, SecretID: metadatapb.UUID{id}}
}

func TestSecretsComeOnlyFromADonorThatHasTheSame(t *testing.T) {
	live := inspect.View{History: metadatapb.UUID{1}, Redacted: true, Image: holding(secret("kept", "", 1), secret("changed", "", 3))}
	whole, lacking := withSecrets(live, []*image.MetadataImage{holding(secret("kept", "a", 1), secret("changed", "outdated", 2))})
	assert.Equal(t, []image.Config{secret("kept", "a", 1)}, slices.Collect(whole.Configs().All()))
	require.Len(t, lacking, 1)
	assert.Contains(t, lacking[0], `"changed"`)

	path := filepath.Join(t.TempDir(), "backup")
	require.ErrorContains(t, Backup(path, live), "give --dir")
	assert.NoFileExists(t, path)
}
