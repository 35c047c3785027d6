package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// secretRecords has one file for each [File] that was written as a secret, and each holds that file's
// path. The spec can't say which files those are, because a file may stay on disk after it is removed
// from the spec.
// The directory's name gives the format's version.
const secretRecords = StateDir + "/secret-files-v1"

func secretRecord(name string) string {
	return fmt.Sprintf("%s/%x", secretRecords, sha256.Sum256([]byte(name)))
}

// HoldsSecret reports whether the file was last written as a secret.
func HoldsSecret(v View, name string) bool {
	_, err := v.Stat(secretRecord(name))
	return err == nil
}

// SecretFiles lists the files that were last written as a secret.
func SecretFiles(v View) ([]string, error) {
	records, err := v.ReadDir(secretRecords)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, record := range records {
		if strings.HasPrefix(record.Name(), ".") {
			continue // it is left from a write that was cut off
		}
		name, err := v.ReadFile(path.Join(secretRecords, record.Name()))
		if err != nil {
			return nil, err
		}
		names = append(names, string(name))
	}
	return names, nil
}

// RemoveSecrets removes every file that was last written as a secret.
func (m *Machine) RemoveSecrets() error {
	names, err := SecretFiles(m)
	for _, name := range names {
		if err := m.write(File{Path: name, Absent: true}); err != nil {
			return err
		}
	}
	return err
}
