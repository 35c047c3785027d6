package backup

import (
	"context"
	"encoding/json"
	"path"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
)

// NotePath exists from when a restore first changes this machine until the cluster has a record of it.
const NotePath = host.StateDir + "/restoring.json"

type note struct {
	FormatVersion int `json:"formatVersion"`
	// From is a backup's name or its file's path, or words for people if there is no backup.
	From string `json:"from"`
	// Taken is when that backup was made.
	Taken time.Time `json:"taken,omitzero"`
}

func writeNote(m *host.Machine, from string, taken time.Time) error {
	data, err := json.Marshal(note{formatVersion, from, taken})
	if err != nil {
		return err
	}
	return m.Write(host.File{Path: NotePath, Data: append(data, '\n')})
}

// readNote returns the restore that is under way on this machine, if there is one.
func readNote(v host.View) (etcd.Restore, bool) {
	info, err := v.Stat(NotePath)
	if err != nil {
		return etcd.Restore{}, false
	}
	restore := etcd.Restore{At: info.ModTime().UTC().Truncate(time.Second)}
	var n note
	switch data, err := v.ReadFile(NotePath); {
	case err != nil || json.Unmarshal(data, &n) != nil:
	case path.IsAbs(n.From):
		restore.Backup, restore.Taken = n.From, n.Taken
	case parseName(n.From).Name() == n.From:
		restore.Backup, restore.Taken = n.From, parseName(n.From).Time
	}
	return restore, true
}

// restores returns those that the cluster has recorded, and then one that only this machine knows of.
func (j *Job) restores(ctx context.Context) ([]etcd.Restore, error) {
	latest, noted := readNote(j.View) // first, since the note is removed once it has been recorded
	member, err := j.Etcd()
	if err != nil {
		return nil, err
	}
	restores, err := etcd.Restores(ctx, member)
	if noted {
		restores = append(restores, latest)
	}
	return restores, err
}
