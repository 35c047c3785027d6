// Package artifact fetches release files and manifests, verifies them, and installs programs.
//
// A file is known by NAME/VERSION/FILE, which is its path in a mirror and the key of its pin.
// Nothing that fails its SHA-256 is ever returned or installed.
package artifact

import (
	"fmt"
	"io/fs"
	"strings"
)

// ID names one file of one release. File is the name that upstream gives it.
type ID struct {
	Name, Version, File string
}

func (id ID) String() string { return id.Name + "/" + id.Version + "/" + id.File }

// Manifest is an add-on's manifest. Upstream publishes no checksum for those.
type Manifest struct {
	ID
	// URL is where upstream publishes it.
	URL string
	// Tested is its SHA-256, if the agent has been tested with it.
	Tested string
}

// tag gives a version number the "v" of its Git tag, and leaves a branch name as it is.
func tag(version string) string {
	if version != "" && version[0] >= '0' && version[0] <= '9' {
		return "v" + version
	}
	return version
}

// validate keeps a version from reaching outside its directory, or adding to a URL.
func (id ID) validate() error {
	if name := id.String(); !fs.ValidPath(name) || strings.Count(name, "/") != 2 || strings.ContainsAny(name, "?#%\\ \n") {
		return fmt.Errorf("%q is not of the form NAME/VERSION/FILE", name)
	}
	return nil
}
