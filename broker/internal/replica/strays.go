package replica

import (
	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/records"
)

// Inventory describes the logs that Open has found.
func (m *ReplicaManager) Inventory() map[records.Partition]storage.Found { return m.store.Inventory() }

// SetAside moves logs to the strays, between Open and the first image.
func (m *ReplicaManager) SetAside(ids []records.Partition) error { return m.store.SetAside(ids) }

// Strays returns the paths of the folders that have been set aside.
func (m *ReplicaManager) Strays() ([]string, error) { return m.store.Strays() }
